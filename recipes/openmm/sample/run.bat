@echo off
waterbox config.json --into results
