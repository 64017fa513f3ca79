#!/usr/bin/env bash
# Train the `large` model, and continue the default one from START (a file, or `default`).
#
#     recipes/default.sh DATA START OUT_DIRECTORY
#
# DATA holds speech/, speech_home/, rirs/, rirs.csv and noise/; docs/training.md describes them.
set -eu
# glibc otherwise returns every large tensor to the kernel, and faults it in again.
export MALLOC_MMAP_THRESHOLD_=2000000000 MALLOC_TRIM_THRESHOLD_=2000000000
train=(
  roomear train --speech "$1/speech" --roomy-speech "$1/speech_home" --rirs "$1/rirs"
  --noise "$1/noise"
)
"${train[@]}" --arch large --arch roomear --from "$2" --learning-rate 0.7 --minutes 24 --seed 11 \
  --device cuda -o "$3/distilled"
"${train[@]}" --from "$3/distilled/roomear.onnx" --learning-rate 0.07 --minutes 35 --seed 13 \
  --device cpu --jobs 1 -o "$3/default.onnx"
"${train[@]}" --from "$3/distilled/large.onnx" --learning-rate 0.03 --minutes 25 --seed 14 \
  --device cpu --jobs 1 --views 1 -o "$3/large.onnx"
