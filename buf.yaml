version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
breaking:
  use: [FILE] # Generated code must go on compiling too.
