#!/bin/sh
echo 2 > VERSION.txt
echo "// raised" >> src/base.js
