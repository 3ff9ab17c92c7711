"""A Faust agent that counts posts per cell and tick in a Table."""

import asyncio
import sys
import time

import faust


async def run_agent(address: str, topic: str, post_count: int, state_directory: str) -> float:
    settings = {"web_enabled": False, "topic_partitions": 1, "datadir": state_directory}
    app = faust.App(topic, broker=f"kafka://{address}", **settings)
    counts, seconds = app.Table("counts", default=int), asyncio.get_running_loop().create_future()

    @app.agent(app.topic(topic))
    async def count_posts(posts: faust.StreamT) -> None:
        async for record_count, post in posts.enumerate(1):
            if record_count == 1:
                start = time.perf_counter()
            counts[f"{post['lat']:.2f},{post['lon']:.2f},{post['time'] // 300}"] += 1
            if record_count == post_count:
                seconds.set_result(time.perf_counter() - start)

    app.finalize()
    await app.start()
    try:
        return await seconds
    finally:
        await app.stop()


if __name__ == "__main__":
    print(asyncio.run(run_agent(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4])))
