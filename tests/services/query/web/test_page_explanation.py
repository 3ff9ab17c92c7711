"""Browser test of a cell's explanation, served by `hubbub up` from PostgreSQL."""

from playwright.sync_api import expect

import hubbub
from hubbub.config.area import Area
from tests.servers.deployment import create_embedded_deployment
from tests.services.app.explanation import planted_city as city
from tests.services.query.web.pages import click_button

EXPECTED_TEXTS = {
    city.CROWD: ["Reported at", "by a user who is already counted"],
    city.SMALL_CROWD: ["4 users posted", "With min_probability ="],
    city.PAIR: ["2 users posted, and a candidate needs"],
    city.IMPRECISE: ["raise cell_size"],
    city.EMPTY: ["no post was located in this circle"],
}


def test_cell_explains_each_stage(browser_page, postgresql_server, tmp_path):
    posts, area = city.create_posts(), Area(timezone=city.TIMEZONE, bbox=city.BBOX)
    with (
        postgresql_server.create_database() as url,
        create_embedded_deployment(
            tmp_path, [area], store=url, sources={"push": {"kind": "push", "backfill": True}}
        ) as deployment,
    ):
        deployment.start_processes("up")
        listen = deployment.current_config.listen
        hubbub.Client(collector=str(listen.collector_grpc)).push_posts(posts)
        deployment.wait_for_event_time(area.name, int(posts["time"].max().timestamp()))
        for (lat, lon), texts in EXPECTED_TEXTS.items():
            fragment = f"cell=default,{lat},{lon}&time=2024-05-10T00:00:00Z"
            browser_page.goto(f"http://{listen.query_http}/#{fragment}")
            expect(browser_page.locator("#title")).to_have_text(f"Around {lat}, {lon}")
            click_button(browser_page, "Why was nothing reported in this hour?")
            for text in texts:
                expect(browser_page.locator("section:has(#explanation)")).to_contain_text(text)
