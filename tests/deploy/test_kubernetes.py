"""Applies the overlays to a real API server, whose controllers create the pods."""

from collections import Counter
from copy import deepcopy
from pathlib import Path

import pytest
import yaml

from hubbub.config.area import Area
from hubbub.config.kafka import Kafka
from hubbub.services.app.cli.commands.serve import SERVICES
from tests.deploy.cluster import render_overlay, run_control_plane
from tests.deploy.programs import DEPLOY
from tests.servers.fixtures import skip_if_unavailable
from tests.servers.processes import wait_until

OVERLAYS = {
    "trial": ("trial", []),
    "production": ("production", []),
    "monitored": ("production", ["operator"]),
}
WORKLOADS = ("Deployment", "StatefulSet", "Job")
NAME, COMPONENT = "app.kubernetes.io/name", "app.kubernetes.io/component"


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    with skip_if_unavailable(), run_control_plane(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.apply_objects(
            yaml.safe_load_all(Path(__file__).with_name("operator_kinds.yaml").read_text())
        )

        def is_established(kind):
            conditions = kind["status"].get("conditions") or []
            return any(c["type"] == "Established" and c["status"] == "True" for c in conditions)

        wait_until(
            lambda: all(map(is_established, cluster.list_objects("crd", "default"))), "the CRDs"
        )
        yield cluster


class AppliedOverlay:
    """An overlay applied in its own namespace."""

    def __init__(self, cluster, directory, name):
        self.namespace = name
        self.objects = render_overlay(directory, *OVERLAYS[name], namespace=name)
        cluster.apply_objects(self.objects)
        expected_pods = sum(
            workload["spec"].get("replicas", 1) for workload in self.get_objects(*WORKLOADS)
        )
        wait_until(
            lambda: len(cluster.list_objects("pods", name)) >= expected_pods,
            "every pod",
            poll_interval=0.5,
        )
        self.pods = cluster.list_objects("pods", name)

    def get_objects(self, *kinds):
        return [deepcopy(item) for item in self.objects if item["kind"] in kinds]

    def select_pods(self, selector):
        return [pod for pod in self.pods if matches_selector(selector, pod["metadata"]["labels"])]

    def allows_connection(self, client, server, port):
        """Return whether the network policies let pod `client` connect to `server` on `port`."""

        def has_matching_rule(pod, direction, side, peer):
            return any(
                (side not in rule or any(is_peer(item, peer) for item in rule[side]))
                and ("ports" not in rule or port in resolve_port_numbers(server, rule["ports"]))
                for policy in self.get_objects("NetworkPolicy")
                if pod in self.select_pods(policy["spec"]["podSelector"])
                for rule in policy["spec"].get(direction, [])
            )

        def is_peer(item, pod):
            return item.keys() == {"podSelector"} and pod in self.select_pods(item["podSelector"])

        return has_matching_rule(client, "egress", "to", server) and has_matching_rule(
            server, "ingress", "from", client
        )


def matches_selector(selector, labels):
    expression_matches = (
        labels.get(e["key"]) in e["values"] for e in selector.get("matchExpressions", [])
    )
    return selector.get("matchLabels", {}).items() <= labels.items() and all(expression_matches)


def get_ports(pod):
    declared = pod["spec"]["containers"][0].get("ports", [])
    return {port.get("name", port["containerPort"]): port["containerPort"] for port in declared}


def resolve_port_numbers(pod, entries):
    return {get_ports(pod).get(entry["port"], entry["port"]) for entry in entries}


def get_component(pod):
    labels = pod["metadata"]["labels"]
    return labels.get(COMPONENT, labels[NAME])


@pytest.fixture(scope="module")
def applied_overlays(control_plane, tmp_path_factory):
    return {
        name: AppliedOverlay(control_plane, tmp_path_factory.mktemp(name), name)
        for name in OVERLAYS
    }


@pytest.fixture(params=OVERLAYS)
def applied_overlay(request, applied_overlays):
    return applied_overlays[request.param]


def test_all_pods_are_admitted_and_apply_is_idempotent(control_plane, applied_overlay):
    assert {*SERVICES, "setup"} <= set(map(get_component, applied_overlay.pods))
    control_plane.apply_objects(applied_overlay.objects)
    replica_sets = control_plane.list_objects("replicasets", applied_overlay.namespace)
    assert len(replica_sets) == len(applied_overlay.get_objects("Deployment"))


def test_pod_violating_restricted_level_is_rejected(control_plane, applied_overlay):
    spec = applied_overlay.get_objects("Job")[0]["spec"]["template"]["spec"]
    del spec["containers"][0]["securityContext"]["capabilities"]  # the baseline level allows this
    metadata = {"name": "unrestricted", "namespace": applied_overlay.namespace}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    assert (
        'forbidden: violates PodSecurity "restricted'
        in control_plane.apply_objects([pod], fails=True).stderr
    )


@pytest.mark.parametrize("kind", ["Deployment", "PodMonitor"])
def test_unknown_field_is_rejected(control_plane, applied_overlays, kind):
    misspelt = applied_overlays["monitored"].get_objects(kind)[0]
    misspelt["spec"]["selecter"] = {}
    assert (
        'unknown field "spec.selecter"'
        in control_plane.apply_objects([misspelt], fails=True).stderr
    )


def test_every_selector_and_port_name_matches_a_pod(applied_overlay):
    for service in applied_overlay.get_objects("Service"):
        pods = applied_overlay.select_pods({"matchLabels": service["spec"]["selector"]})
        assert len(set(map(get_component, pods))) == 1, service
        for port in service["spec"].get("ports", []):
            assert get_ports(pods[0])[port.get("targetPort", port["port"])] == port["port"]
    for policy in applied_overlay.get_objects("NetworkPolicy"):
        assert applied_overlay.select_pods(policy["spec"]["podSelector"]), policy
    budgets = [
        applied_overlay.select_pods(b["spec"]["selector"])
        for b in applied_overlay.get_objects("PodDisruptionBudget")
    ]
    assert Counter(get_component(pods[0]) for pods in budgets) == Counter(SERVICES)


def test_no_secret_is_in_the_manifests(applied_overlay):
    assert not applied_overlay.get_objects("Secret")
    variables = [
        v for pod in applied_overlay.pods for v in pod["spec"]["containers"][0].get("env", [])
    ]
    plaintext_names = [variable["name"] for variable in variables if "value" in variable]
    plaintext_names += [
        name for settings in applied_overlay.get_objects("ConfigMap") for name in settings["data"]
    ]
    assert not [
        name for name in plaintext_names if name.endswith(("PASSWORD", "KEY", "TOKEN", "TOKENS"))
    ]


def test_every_container_requests_resources_and_has_no_api_token(applied_overlay):
    for pod in applied_overlay.pods:
        resources = pod["spec"]["containers"][0]["resources"]
        assert resources["requests"].keys() == {"cpu", "memory"} and resources["limits"]["memory"]
        assert not [volume for volume in pod["spec"]["volumes"] if "projected" in volume]


def test_forecasters_scale_up_to_the_shard_count(applied_overlay):
    (scaler,) = applied_overlay.get_objects("HorizontalPodAutoscaler")
    assert scaler["spec"]["maxReplicas"] == Area(method="paper").shards == Kafka().partitions
    target = scaler["spec"]["scaleTargetRef"]["name"]
    (scaled,) = (
        item
        for item in applied_overlay.get_objects("Deployment")
        if item["metadata"]["name"] == target
    )
    assert "replicas" not in scaled["spec"]  # otherwise each apply would reset the replica count


def test_trial_network_policies_allow_only_required_connections(applied_overlays):
    trial = applied_overlays["trial"]
    allowed = {
        (get_component(client), get_component(server), port)
        for client in trial.pods
        for server in trial.pods
        for port in get_ports(server).values()
        if trial.allows_connection(client, server, port)
    }
    assert allowed == {
        *((service, "kafka", 9092) for service in (*SERVICES, "setup")),
        *((service, "postgresql", 5432) for service in (*SERVICES, "setup")),
        *(("prometheus", service, 9464) for service in SERVICES),
        ("collector", "collector", 8081),
        ("demo-feed", "collector", 50052),
        ("grafana", "prometheus", 9090),
    }


def test_operator_component_has_same_rules_and_scrapes_every_service(applied_overlays):
    monitored = applied_overlays["monitored"]
    rules = yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())
    assert monitored.get_objects("PrometheusRule")[0]["spec"] == rules, "run operator/copy-rules"
    monitor = monitored.get_objects("PodMonitor")[0]["spec"]
    port = monitor["podMetricsEndpoints"][0]["port"]
    scraped = [pod for pod in monitored.select_pods(monitor["selector"]) if port in get_ports(pod)]
    assert set(map(get_component, scraped)) == set(SERVICES)
