#pragma once

#include <map>
#include <string>

#include "base/token.h"
#include "execution/config.h"
#include "execution/onnx/onnx_graph.h"

// A Piper voice is an ONNX file of VITS, with its settings in FILE.onnx.json.
namespace quire::execution {

struct PiperSettings {
  // Refuses a voice that quire cannot run, as far as its settings tell.
  explicit PiperSettings(const Config& json);

  std::string language;      // a lower-case code, with its region if it has one: "en-us"
  std::string espeak_voice;  // whose phonemes it was trained on
  int sample_rate;
  float noise_scale;
  float length_scale;
  float duration_noise_scale;
  std::map<std::string, Tokens, std::less<>> phoneme_ids;
  std::map<std::string, std::string, std::less<>> phoneme_replacements;
};

// Where the config has FILE.onnx.json.
inline constexpr const char* kPiperSettingsKey = "settings";
// Its tables of each convolution's attributes, by the layer's name.
inline constexpr const char* kStridesKey = "stride";
inline constexpr const char* kDilationsKey = "dilation";
// What an exporter that folds constants leaves of dp.flows.0.logs.
inline constexpr const char* kNegatedLogScale = "dp.flows.0.negated_logs";

// Whether a tensor belongs to one of the four networks.
bool is_vits_layer(std::string_view tensor);

struct PiperModel {
  Config config;        // of the model_type "piper"
  TensorInfos tensors;  // under the names that they had in training
};

// `origin` names the ONNX file.
PiperModel read_piper_model(const std::string& origin, Bytes file_bytes, const OnnxBytes& read, const Config& settings);

}  // namespace quire::execution
