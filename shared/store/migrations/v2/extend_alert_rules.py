"""Adds what editable rules, watch rules, rate limits, threads and outage alerts store."""

import re

import sqlalchemy as sa
from alembic import op

from hubbub.v1.subscriptions_pb2 import ALERT_FORMAT_SLACK, Subscription

TEXT_COLUMNS = {
    "subscriptions": ("etag", "request_digest"),
    "alerts": ("area", "parent_id", "post_keys"),
}
EVENT_AREA = "SELECT area FROM events WHERE events.id = alerts.event_id"
OPERATOR_WORD = re.compile(r"\b(AND|OR|NOT)\b")
OPERATOR_SYMBOL = re.compile(r'[()"“”„«»*]|(?<!\w)-')


def upgrade() -> None:
    _upgrade_subscriptions()
    for table, names in TEXT_COLUMNS.items():
        for name in names:
            op.add_column(table, sa.Column(name, sa.Text(), server_default="", nullable=False))
    op.add_column("alerts", sa.Column("users", sa.Integer(), server_default="0", nullable=False))
    op.execute(f"UPDATE alerts SET area = COALESCE(({EVENT_AREA}), '')")
    op.create_index("alerts_by_subscription", "alerts", ["subscription_id", "time"])
    op.create_index("alerts_by_parent", "alerts", ["parent_id"])
    op.create_index("alerts_by_kind", "alerts", ["kind", "time"])
    # A version of zero means that there are no subscriptions to load.
    op.execute(
        "INSERT INTO counters (name, value) SELECT DISTINCT 'subscriptions', 1 FROM subscriptions"
    )
    op.create_table(
        "area_liveness",
        sa.Column("area", sa.Text(), primary_key=True),
        sa.Column("tick", sa.BigInteger(), nullable=False),
        sa.Column("live_time", sa.BigInteger(), nullable=False),
        sa.Column("is_silent", sa.Boolean(), nullable=False),
    )


def _upgrade_subscriptions() -> None:
    """Keep the meaning of `words`, which had no operators, and the message types of JSON webhooks.

    A receiver of release 0.1.0 may rely on `data.event` in every message that is not a test.
    """
    db = op.get_bind()
    table = sa.table("subscriptions", sa.column("id"), sa.column("body", sa.LargeBinary))
    for row in db.execute(sa.select(table)).all():
        subscription = Subscription.FromString(row.body)
        subscription.mute_outages = subscription.format != ALERT_FORMAT_SLACK
        subscription.words[:] = [
            OPERATOR_WORD.sub(lambda match: match[0].lower(), OPERATOR_SYMBOL.sub(" ", words))
            for words in subscription.words
        ]
        db.execute(
            sa.update(table).filter_by(id=row.id).values(body=subscription.SerializeToString())
        )
