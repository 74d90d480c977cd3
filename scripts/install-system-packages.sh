#!/bin/sh
# Qt and VTK draw off screen through these Debian packages; the rest build PyRadiomics and check the extension, reports and DICOM.
packages="libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri libxkbcommon0 libdbus-1-3 libfontconfig1 libglib2.0-0
fonts-dejavu-core build-essential cmake procps chromium dcmtk dicom3tools"

command -v apt-get >/dev/null || exit 0
dpkg -s $packages >/dev/null 2>&1 && exit 0
if [ "$(id -u)" = 0 ]; then
    apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $packages >/dev/null
else
    echo "Tests that lack a system package are skipped. To run them all: sudo apt-get install" $packages
fi
