version: v2
modules:
  - path: proto
    includes: [proto/lutd] # Other projects' protocols keep their own style.
lint:
  use: [STANDARD]
breaking:
  use: [FILE] # Generated code must go on compiling too.
