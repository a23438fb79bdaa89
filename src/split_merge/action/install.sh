#!/usr/bin/env bash
# Installs the locked dependencies in HOME/venv, for action.yml:  UV=path/to/uv install.sh HOME [--extra NAME]
set -euo pipefail
cd "$(dirname "$0")/../../.."

# The job's settings for uv are meant for its own project. Only those that say how to reach the network are kept.
for name in "${!UV_@}"; do
  case $name in
    UV_HTTP_* | UV_NATIVE_TLS | UV_SYSTEM_CERTS | UV_INSECURE_HOST | UV_OFFLINE | UV_CONCURRENT_*) ;;
    UV_PYTHON_INSTALL_DIR | UV_PYTHON_INSTALL_MIRROR | UV_PYTHON_DOWNLOADS) ;;
    *) unset "$name" ;;
  esac
done
unset VIRTUAL_ENV

export UV_CACHE_DIR=$RUNNER_TEMP/split-merge-uv UV_PROJECT_ENVIRONMENT=$1/venv
exec "$UV" sync --quiet --no-config --frozen --no-dev --no-install-project "${@:2}"
