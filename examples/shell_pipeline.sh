#!/bin/sh
# Feeds a monitor from a program that is not Python. Here, awk stands in for the service: it prints
# a line for each prediction, and one for each label, 50 payments later.
set -e
export STREAMEVAL_STORE=sqlite:///payments.sqlite

awk 'BEGIN {
    for (n = 1; n <= 2050; n++) {
        fraud[n] = rand() < 0.2
        score = 0.3 * fraud[n] + 0.6 * rand()
        region = n % 3 ? "eu" : "us"
        if (n <= 2000) printf "{\"id\": %d, \"score\": %.3f, \"region\": \"%s\"}\n", n, score, region
        if (n > 50) printf "{\"id\": %d, \"label\": %d}\n", n - 50, fraud[n - 50]
    }
}' | streameval ingest - --model payments --by region --window 1000

streameval status --model payments
