#!/bin/sh
for file; do echo "// done" >> "$file"; done
