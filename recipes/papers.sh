#!/usr/bin/env bash
# Train both papers' estimators. DATA is as for default.sh.
#
#     recipes/papers.sh DATA OUT
set -eu
train=(roomear train --speech "$1/speech" --roomy-speech "$1/speech_home"
  --rirs "$1/rirs" --noise "$1/noise" --jobs 1)
"${train[@]}" --arch gamper --steps 600 --views 1 --learning-rate 3 -o "$2"
mv "$2/mel128.onnx" "$2/mel128-start.onnx"
"${train[@]}" --from "$2/mel128-start.onnx" --steps 6000 --learning-rate 3 --seed 1 -o "$2/mel128.onnx"
"${train[@]}" --arch nira --steps 500 -o "$2/nira.onnx"
