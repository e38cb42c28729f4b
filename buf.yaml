version: v2
modules:
  - path: proto
    excludes: [proto/grpc] # gRPC's standard services, whose names are not ours to choose.
lint:
  use: [STANDARD]
breaking:
  use: [FILE] # Generated code must go on compiling too.
