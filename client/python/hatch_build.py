"""Compiles the protos to a descriptor set whenever the package is built.

Generated modules would tie the package to the protobuf release that built it. Every release reads
a descriptor set.
"""

import subprocess
import sys
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileProtos(BuildHookInterface):
    def initialize(self, version, build_data):
        root = Path(self.root)
        if (root / "PKG-INFO").exists():
            return  # A source distribution has the descriptor set in place of the protos.
        command = [sys.executable, "-m", "grpc_tools.protoc", "--proto_path=.", "--include_imports"]
        output = f"--descriptor_set_out={root / 'src/lutd/protos.binpb'}"
        subprocess.run(
            [*command, output, "lutd/v1/service.proto"], cwd=root / "../../proto", check=True
        )
