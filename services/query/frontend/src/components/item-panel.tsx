// The panel of one event or collection.

import { source } from "#source";
import type { EventMessage } from "../api/messages";
import {
  decodeEntities,
  formatCount,
  formatNumber,
  formatPercent,
  formatVenue,
  MINUTE,
} from "../format";
import { hasLocation } from "../map/bounds";
import { getAreaFormatter } from "../state/areas";
import { childItems, detail, detailResource, extendPosts, relatedResource } from "../state/detail";
import { getItemSelection, type Item } from "../state/items";
import { formatFragment } from "../state/view";
import { CopyButton, ErrorMessage, ExternalLink, Section } from "./controls";
import { CountChart } from "./count-chart";
import { Badges, ItemList } from "./item-list";
import { Panel } from "./panel";
import { PostList } from "./posts";

import { Triage } from "./triage";

const TOP_POST_COUNT = 3;

type Detail = NonNullable<typeof detail.value>;

export function Figures({ values }: { values: Record<string, string | false | undefined> }) {
  return (
    <dl class="figures">
      {Object.entries(values).map(
        ([name, value]) =>
          value && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

function Summary({ item }: { item: Item }) {
  const { event } = item;
  const formatter = getAreaFormatter(item.area);
  const names = [item.place, formatVenue(event?.venue ?? "")];
  const places = new Set(names.filter((name) => !item.title.includes(name)));
  const isOngoing = item.state === "open";
  return (
    <div id="summary">
      {places.size > 0 && (
        <p class="place" dir="auto">
          {[...places].join(" · ")}
        </p>
      )}
      <p class="facts">
        {isOngoing
          ? `Since ${formatter.formatDateTime(item.startTime)}`
          : formatter.formatInterval(item.startTime, item.endTime)}
        {hasLocation(item) && (
          <ExternalLink
            href={`https://www.openstreetmap.org/?mlat=${item.lat}&mlon=${item.lon}&zoom=17`}
          >
            {item.lat.toFixed(4)}, {item.lon.toFixed(4)}
          </ExternalLink>
        )}
      </p>
      <Figures
        values={{
          Users: formatNumber(item.users),
          Expected: event && formatNumber(event.expected_users),
          Severity: event?.severity ? String(event.severity) : undefined,
          Probability: event && formatPercent(event.probability),
        }}
      />
      {item.hasLaterFigures && (
        <p class="facts">
          The title and these figures are the latest ones, not those of that time.
        </p>
      )}
    </div>
  );
}

function ReasonList({ reasons, isAgainst }: { reasons: string[]; isAgainst?: boolean }) {
  return (
    <ul class="reasons" data-against={isAgainst}>
      {reasons.map((reason) => (
        <li key={reason}>{reason}</li>
      ))}
    </ul>
  );
}

function Evidence({ item, event }: { item: Item; event: EventMessage }) {
  const { reasons = [], reasons_against: reasonsAgainst = [] } = event.evidence ?? {};
  const delay = Math.max(Math.ceil((item.reportTime - item.startTime) / MINUTE), 0);
  const reportClock = getAreaFormatter(item.area).formatClock(item.reportTime);
  return (
    <>
      {reasons.length > 0 && (
        <Section title={event.detect_time ? "Why it was reported" : "Evidence for an event"}>
          <ReasonList reasons={reasons} />
          {event.detect_time && (
            <p class="facts">
              Reported at {reportClock}, {formatCount(delay, "minute")} after its first post.
            </p>
          )}
        </Section>
      )}
      {reasonsAgainst.length > 0 && (
        <Section title="Evidence against">
          <ReasonList reasons={reasonsAgainst} isAgainst />
        </Section>
      )}
    </>
  );
}

function RelatedEvents({ item: { event, collection } }: { item: Item }) {
  const linked = relatedResource.state.value.data?.linked ?? [];
  const title = !event ? "Shares posts with" : event.merged_into ? "Merged into" : "Part of";
  const linkedCount = collection?.event_ids.length ?? 0;
  const suffix = linkedCount > linked.length ? ` (${linked.length} of ${linkedCount})` : "";
  return (
    <>
      {linked.length > 0 && (
        <Section title={title + suffix}>
          <ItemList items={linked} />
        </Section>
      )}
      {childItems.value.length > 0 && (
        <Section title={`Includes ${formatCount(childItems.value.length, "local event")}`}>
          <ItemList items={childItems.value} />
        </Section>
      )}
    </>
  );
}

/** Posts are ordered by relevance, so the first few say what is happening. */
function TopPosts({ posts }: Detail) {
  const texts = new Set(
    posts.map((post) => decodeEntities(post.text || post.title)).filter(Boolean),
  );
  return texts.size > TOP_POST_COUNT ? (
    <Section title="What people say">
      {[...texts].slice(0, TOP_POST_COUNT).map((text) => (
        <blockquote key={text} dir="auto">
          {text}
        </blockquote>
      ))}
    </Section>
  ) : null;
}

function Posts({ item, posts, hasMorePosts }: Detail) {
  const total = formatCount(Math.max(item.postCount, posts.length), "post");
  const isPartial = posts.length < item.postCount;
  return (
    <Section title={isPartial ? `${formatNumber(posts.length)} of ${total}` : total}>
      <PostList posts={posts} area={item.area} />
      {hasMorePosts && source.isLive ? (
        <button type="button" class="more" onClick={extendPosts}>
          Show more posts
        </button>
      ) : (
        isPartial && <p class="facts">{explainMissingPosts(item, hasMorePosts)}</p>
      )}
    </Section>
  );
}

function explainMissingPosts(item: Item, hasMorePosts: boolean) {
  if (hasMorePosts) return "The report omits the others, to limit its size.";
  return item.hasLaterRevision
    ? "The others were posted later."
    : "The others have expired or been deleted.";
}

export function ItemPanel() {
  const { error } = detailResource.state.value;
  const current = detail.value;
  if (!current) {
    return (
      <Panel title={error ? "Cannot load" : "Loading…"}>
        <ErrorMessage error={error} />
      </Panel>
    );
  }
  const { item, counts, topicCounts } = current;
  const getLink = () => new URL(formatFragment(getItemSelection(item)), location.href).href;
  return (
    <Panel
      title={item.title}
      category={item.category}
      heading={<Badges item={item} />}
      actions={<CopyButton label="Copy link" getText={getLink} />}
    >
      <ErrorMessage error={error} prefix="Cannot update: " />
      <Summary item={item} />
      {source.isLive && item.event && <Triage item={item} />}
      <TopPosts {...current} />
      {item.keywords.length > 0 && (
        <p class="keywords">
          {item.keywords.map((keyword) => (
            <span key={keyword}>{keyword}</span>
          ))}
        </p>
      )}
      {item.event && <Evidence item={item} event={item.event} />}
      {counts.length > 0 && (
        <Section title="Against the forecast">
          <CountChart counts={counts} area={item.area} />
        </Section>
      )}
      {topicCounts.length > 1 && (
        <Section title="Users posting about it">
          <CountChart counts={topicCounts} area={item.area} isTopic />
        </Section>
      )}
      <RelatedEvents item={item} />
      <Posts {...current} />
    </Panel>
  );
}
