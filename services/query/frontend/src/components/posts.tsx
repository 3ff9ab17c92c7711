// A list of posts. It shows no author.

import { useSignal } from "@preact/signals";
import type { Post } from "../api/messages";
import { decodeEntities, formatDistance, formatVenue, parseTime } from "../format";
import { getAreaFormatter } from "../state/areas";
import { ExternalLink } from "./controls";

const FLICKR_NOTICE =
  "This product uses the Flickr API but is not endorsed or certified by SmugMug, Inc.";

const isWebUrl = (url: string) => /^https?:\/\//i.test(url);
const isFlickrPost = (post: Post) =>
  [post.url, post.image].some((url) => /^https?:\/\/([\w.]+\.)?(static)?flickr\.com\//i.test(url));

function PostRow({ post, area }: { post: Post; area: string }) {
  const hasImageFailed = useSignal(false);
  const text = decodeEntities([post.title, post.text].filter(Boolean).join("\n"));
  const hasInlineImage = /^https:\/\//i.test(post.image);
  const facts = [
    getAreaFormatter(area).formatDateTime(parseTime(post.post_time) ?? 0),
    formatVenue(post.venue),
    post.located_from_text && `Located from text, within ${formatDistance(post.precision_metres)}`,
  ];
  return (
    <li>
      {text && <p dir="auto">{text}</p>}
      {hasInlineImage && !hasImageFailed.value && (
        <img
          loading="lazy"
          referrerpolicy="no-referrer"
          alt="Attached to the post"
          src={post.image}
          onError={() => {
            hasImageFailed.value = true;
          }}
        />
      )}
      <span class="facts">
        {facts.filter(Boolean).join(" · ")}
        {isWebUrl(post.url) && <ExternalLink href={post.url}>Original</ExternalLink>}
        {!hasInlineImage && isWebUrl(post.image) && (
          <ExternalLink href={post.image}>Image</ExternalLink>
        )}
      </span>
    </li>
  );
}

export function PostList({ posts, area }: { posts: Post[]; area: string }) {
  const hasContent = posts.some((post) => post.text || post.title || post.image);
  return (
    <>
      {posts.length > 0 && !hasContent && <p class="facts">These posts have no captions.</p>}
      <ol class="posts" data-compact={!hasContent}>
        {posts.map((post) => (
          <PostRow key={`${post.source}/${post.id}`} post={post} area={area} />
        ))}
      </ol>
      {posts.some(isFlickrPost) && <p class="facts">{FLICKR_NOTICE}</p>}
    </>
  );
}
