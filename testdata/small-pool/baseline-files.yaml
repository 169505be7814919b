files:
  - path: /usr/bin/nvidia-container-runtime
    digest: sha256:32c5220482949c4dc10e63f12057e66789914349c5b668bb84cb9ce820a316fa
  - path: /usr/lib/x86_64-linux-gnu/libcuda.so.1
    digest: sha256:b2a6bef463d8ab49bb5405694aea182e2253bdd8feb4142ef78a8f8b8c742f3a
egress_bytes_per_second: 5000000
