- topology: network
  cluster_default: true
  tree:
    switches:
      - switch: core
        children: spine-east,spine-west
      - switch: spine-east
        children: leaf-[1-2]
      - switch: spine-west
        children: leaf-[3-4]
      - switch: leaf-1
        nodes: a[1-2]
      - switch: leaf-2
        nodes: a[3-4]
      - switch: leaf-3
        nodes: b[1-2]
      - switch: leaf-4
        nodes: gpu[1-2]
- topology: racks
  block:
    block_sizes: [2, 4]
    blocks:
      - block: r1
        nodes: a[1-2]
      - block: r2
        nodes: a[3-4]
      - block: r3
        nodes: b[1-2]
      - block: r4
        nodes: gpu[1-2]
