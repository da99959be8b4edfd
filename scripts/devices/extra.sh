# Sourced by check-device: prints the extra that suits this machine's NVIDIA cards, if it has any.
# CUDA 13 needs driver 580 and compute capability 7.5. Drivers that cannot say theirs are older.
cuda_extra() {
  command -v nvidia-smi >/dev/null || return 0
  { nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader || echo 0,0; } |
    awk -F, '$1 + 0 < 580 || $2 + 0 < 7.5 { old = 1 } END { print old ? "cuda12" : "cuda" }'
}
