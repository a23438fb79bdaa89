#!/usr/bin/env bash
# Downloads uv into DIRECTORY and prints the program's path, for action.yml:  fetch-uv.sh DIRECTORY
#
# A nested action would do this too, but an organisation's list of allowed actions can refuse one before any step runs.
# To raise the version, copy each wheel's address and SHA-256 from https://pypi.org/project/uv/#files.
set -euo pipefail
version=0.13.15

fail() {
  echo "::error::split-merge could not fetch uv: $1" >&2
  exit 2
}

machine=$(uname -s)-$(uname -m)
case $machine in
  Linux-x86_64)
    folder=7c/d5/3eb6498bfbad205c966a9f3512d7d49581cb8f4f9e2e5fccb74ad2805266
    platform=musllinux_1_1_x86_64
    sha256=cbcd4a8fac06e9877de0351aca0dc0a5960cbf4fb56a4033cdc294ffa5e63a18
    ;;
  Linux-aarch64)
    folder=eb/ef/2ebbe782b2304724c8b3db79e7913fec08700491b8b5367c8eb36055b763
    platform=manylinux2014_aarch64.manylinux_2_17_aarch64.musllinux_1_1_aarch64
    sha256=90cdd39dec3db716a6cfcc3b90747c380c47ec5b5996f3c68df472f58ec34e77
    ;;
  Linux-armv7l)
    folder=78/76/34c854bd53cee31d8ebcff7f76860aafcc83828ffc499300ef077ecb42df
    platform=manylinux2014_armv7l.manylinux_2_17_armv7l.musllinux_1_1_armv7l
    sha256=804740c0892c27476cc68577be22cc59f3d99ebf492321c3b4335fef656856d1
    ;;
  Darwin-arm64)
    folder=11/e6/4aa347863e6dfd61e834e529ea8b0d16e357cc798ced8af406cc13cb1f35
    platform=macosx_11_0_arm64
    sha256=ad07db18d9b73584fdd080232756121175c8444f09a1c2198c5652f5ff28a796
    ;;
  Darwin-x86_64)
    folder=56/40/51cc69e0b10352e7904b3fa2e578449d829326d49e7ad29a1d5e0c49673e
    platform=macosx_10_12_x86_64
    sha256=c3ca48aa0e7c8a9af3af6317f4e9c7be139df337a0bb3c6259512cc650f18680
    ;;
  *) fail "there is no build for $machine." ;;
esac
url=https://files.pythonhosted.org/packages/$folder/uv-$version-py3-none-$platform.whl

cd "$1"
command -v curl >/dev/null || fail "curl is not installed. Install it in an earlier step."
curl --fail --silent --show-error --location --retry 3 --connect-timeout 30 --output uv.whl "$url" ||
  fail "$url could not be downloaded."

# macOS has shasum in place of sha256sum.
if command -v sha256sum >/dev/null; then actual=$(sha256sum uv.whl); else actual=$(shasum -a 256 uv.whl); fi
[[ ${actual%% *} == "$sha256" ]] || fail "the download's SHA-256 is ${actual%% *}, and should be $sha256."

if command -v unzip >/dev/null; then
  unzip -q uv.whl
else
  python3 -I -m zipfile --extract uv.whl . || fail "neither unzip nor python3 is installed. Install one in an earlier step."
fi
chmod +x "uv-$version.data"/scripts/*
echo "$PWD/uv-$version.data/scripts/uv"
