#!/bin/bash
set -eu
waterbox config.json --into results
