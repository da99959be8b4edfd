# Sourced by the other scripts: prints the path of the first of these Python versions at hand.
find_python() {
  for version in "$@"; do
    for python in "python$version" "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version".*/bin/python; do
      "$python" -c 'import sys; print(sys.executable)' 2>/dev/null && return
    done
  done
  return 1
}
