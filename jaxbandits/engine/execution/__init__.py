"""Many runs: laid out on devices, compiled and played."""
