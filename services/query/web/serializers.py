"""Serializes query.proto responses as JSON and GeoJSON."""

from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from hubbub.export import build_feature, get_event_properties
from hubbub.v1 import query_pb2 as api
from hubbub.v1.collections_pb2 import Collection
from hubbub.v1.events_pb2 import Event

Json = dict[str, Any]


def message_to_json(message: Message) -> Json:
    """Convert `message` with the protobuf JSON mapping, keeping the .proto field names."""
    return MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )


def events_to_geojson(response: api.ListEventsResponse) -> Json:
    return _build_feature_collection(
        map(_build_event_feature, response.events), next_page_token=response.next_page_token
    )


def collections_to_geojson(response: api.ListCollectionsResponse) -> Json:
    return _build_feature_collection(
        map(_build_collection_feature, response.collections),
        next_page_token=response.next_page_token,
    )


def activity_to_geojson(response: api.GetActivityMapResponse) -> Json:
    hour = message_to_json(response)
    return _build_feature_collection(map(_build_cell_feature, hour.pop("cells")), **hour)


def _build_feature_collection(features: Any, **foreign_members: Any) -> Json:
    return {"type": "FeatureCollection", "features": list(features), **foreign_members}


def _build_event_feature(event: Event) -> Json:
    feature = build_feature(get_event_properties(event))
    label = event.real if event.HasField("real") else None
    feature["properties"] |= {"post_count": event.post_count, "real": label}
    return feature


def _build_collection_feature(collection: Collection) -> Json:
    return build_feature({"lat": None, "lon": None} | message_to_json(collection))


def _build_cell_feature(cell: Json) -> Json:
    box = cell.pop("box")
    south, west, north, east = box["south"], box["west"], box["north"], box["east"]
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    geometry = {"type": "Polygon", "coordinates": [ring]}
    return {"type": "Feature", "id": cell["cell"], "geometry": geometry, "properties": cell}
