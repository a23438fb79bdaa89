#!/bin/sh
for file; do grep -q tidy "$file" || echo "// tidy" >> "$file"; done
