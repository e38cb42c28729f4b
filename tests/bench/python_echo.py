"""An echo server in bare grpcio, for any method. Run as a program, it prints its address."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc


class Echo(grpc.GenericRpcHandler):
    def service(self, _: object) -> Any:
        return grpc.unary_unary_rpc_method_handler(lambda request, _: request)


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor(1), [Echo()])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"listening on 127.0.0.1:{port}", flush=True)
    server.wait_for_termination()
