"""Estimate a directory on a loopback Ray cluster whose only worker node is replaced midway.

Usage: python two_nodes.py DIRECTORY OUTPUT

This is a separate process because one that has loaded Ray cannot safely fork afterwards.
"""

import json
import os
import socket
import sys
from contextlib import ExitStack

from roomear.corpus import ray_executor
from roomear.corpus.estimation import EstimationConfig, estimate_corpus

SYSTEM_CONFIG = {
    "gcs_rpc_server_connect_timeout_s": 300,
    # A killed node refuses connections at once, so frequent checks find it without a timeout.
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 200,
    "memory_monitor_refresh_ms": 0,
    "enable_worker_prestart": False,
    "enable_metrics_collection": False,
}
AGENT_PORTS = ("metrics_agent_port", "metrics_export_port", "runtime_env_agent_port")


def find_free_ports(names):
    with ExitStack() as stack:
        servers = {
            name: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for name in names
        }
        return {name: server.getsockname()[1] for name, server in servers.items()}


def preset_agent_ports():
    """A raylet aborts unless its agents report their ports within a fixed 15 s, so preset them."""
    from ray._private.node import Node
    from ray._raylet import DASHBOARD_AGENT_LISTEN_PORT_NAME, persist_port

    start_raylet = Node.start_raylet

    def start_with_ports(node, *args, **kwargs):
        node._ray_params.update(**find_free_ports(AGENT_PORTS))
        persist_port(
            node.get_session_dir_path(), node.node_id, DASHBOARD_AGENT_LISTEN_PORT_NAME, -1
        )
        start_raylet(node, *args, **kwargs)

    Node.start_raylet = start_with_ports


def main(directory, output):
    os.environ.update(ray_executor.LOCAL_CLUSTER_ENVIRONMENT, RAY_USAGE_STATS_ENABLED="0")
    from ray.cluster_utils import Cluster

    preset_agent_ports()
    cluster = Cluster()

    def add_node(cpu_count, **options):
        memory = {"object_store_memory": 100 << 20}
        options |= {"node_ip_address": "127.0.0.1", "include_log_monitor": False}
        return cluster.add_node(wait=False, num_cpus=cpu_count, **memory, **options)

    def replace_node(completed, total):
        if 0 < completed < total and not replaced_at:
            replaced_at.append(completed)
            cluster.remove_node(first_node, allow_graceful=False)
            add_node(1)

    replaced_at = []
    ray_executor.BATCHES_PER_CORE = 6  # work remains after the first dataset, however fast it ran
    try:
        with ray_executor.disable_api_server():
            add_node(0, no_monitor=True, _system_config=SYSTEM_CONFIG)
        first_node = add_node(1)
        config = EstimationConfig(inputs=[directory], output=output, ray=cluster.address)
        estimate_corpus(config, replace_node)
    finally:
        cluster.shutdown()
    print(json.dumps(replaced_at))


if __name__ == "__main__":
    main(*sys.argv[1:])
