#include "execution/onnx/piper_model.h"

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/error.h"
#include "base/plain_path.h"

namespace quire::execution {
namespace {

constexpr const char* kPiperEmbeddings = "enc_p.emb.weight";
constexpr std::size_t kMostIdsOfPhoneme = 8;
constexpr std::size_t kMostPhonemeBytes = 32;

Config required_child(const Config& json, std::string_view key) {
  std::optional<Config> child = json.child(key);
  if (!child) reject("{} has no {}, so it is not the settings of a Piper voice", json.origin(), key);
  return *child;
}

// It is given to a program, and shown to clients.
std::string checked_code(const Config& json, std::string_view what, const std::string& code) {
  if (!is_plain_path(code) || code.size() > 64 || code.starts_with('-'))
    reject("{}: {} must be a code such as en-us", json.origin(), what);
  return code;
}

float read_scale(const Config& json, std::string_view key, double fallback, double least) {
  constexpr double kLargestScale = 10;
  const std::optional<Config> inference = json.child("inference");
  const double scale = inference ? inference->number(key).value_or(fallback) : fallback;
  if (scale < least || scale > kLargestScale)
    reject("{}: inference.{} must be from {} to {}", json.origin(), key, least, kLargestScale);
  return static_cast<float>(scale);
}

void refuse_other_kinds_of_voice(const Config& json) {
  if (const std::int64_t speakers = json.integer("num_speakers").value_or(1); speakers > 1)
    reject("{}: the voice has {} speakers, and quire runs only voices with one", json.origin(), speakers);
  // Some of Piper's exports spell it as Python prints the enumerator.
  const std::string type = json.text("phoneme_type").value_or("espeak");
  if (type != "espeak" && type != "PhonemeType.ESPEAK")
    reject("{}: phoneme_type \"{:.60}\" is not supported; quire runs espeak", json.origin(), type);
}

// Every newer voice has ids for diphthongs, but was trained with only those that its vowel_clusters lists.
bool is_trained_symbol(const Config& json, const std::string& phoneme) {
  const auto starts_character = [](char byte) { return (static_cast<unsigned char>(byte) & 0xC0) != 0x80; };
  if (std::ranges::count_if(phoneme, starts_character) == 1) return true;
  if (!json.has("vowel_clusters")) return false;
  return std::ranges::any_of(json.json()["vowel_clusters"], [&](const nlohmann::json& cluster) {
    std::string joined;
    for (const nlohmann::json& vowel : cluster) joined += vowel.is_string() ? vowel.get<std::string>() : "";
    return joined == phoneme;
  });
}

std::map<std::string, Tokens, std::less<>> read_phoneme_ids(const Config& json) {
  const Config table = required_child(json, "phoneme_id_map");
  constexpr std::size_t kMostClusters = 256;
  if (json.has("vowel_clusters") && json.json()["vowel_clusters"].size() > kMostClusters)
    reject("{} has more than {} vowel_clusters", json.origin(), kMostClusters);
  const auto is_token = [](std::int64_t id) { return id >= 0 && id <= std::numeric_limits<Token>::max(); };
  std::map<std::string, Tokens, std::less<>> all;
  for (const auto& [phoneme, value] : table.json().items()) {
    const std::vector<std::int64_t> ids = table.integers(phoneme);
    if (phoneme.size() > kMostPhonemeBytes || ids.empty() || ids.size() > kMostIdsOfPhoneme ||
        !std::ranges::all_of(ids, is_token)) {
      reject("{}: phoneme_id_map must give each phoneme, of at most {} bytes, from 1 to {} ids", json.origin(),
             kMostPhonemeBytes, kMostIdsOfPhoneme);
    }
    if (is_trained_symbol(json, phoneme)) all[phoneme].assign(ids.begin(), ids.end());
  }
  for (const char* mark : {"^", "_", "$"}) {
    if (!all.contains(mark)) reject("{}: phoneme_id_map has no \"{}\"", json.origin(), mark);
  }
  return all;
}

std::map<std::string, std::string, std::less<>> read_phoneme_replacements(const Config& json) {
  std::map<std::string, std::string, std::less<>> all;
  const std::optional<Config> table = json.child("phoneme_map");
  if (!table) return all;
  for (const auto& [phoneme, parts] : table->json().items()) {
    std::string& replacement = all[phoneme];
    for (const nlohmann::json& part : parts) {
      if (part.is_string()) replacement += part.get<std::string>();
      if (!part.is_string() || replacement.size() > kMostPhonemeBytes)
        reject("{}: phoneme_map must give each phoneme a short list of phonemes", json.origin());
    }
  }
  return all;
}

bool is_convolution(const OnnxNode& node) {
  return (node.operation == "Conv" || node.operation == "ConvTranspose") && node.inputs.size() >= 2;
}

bool reads_the_phonemes(const OnnxNode& node) {
  return node.operation == "Gather" && node.inputs.size() == 2 && node.inputs[1] == "input";
}

bool is_exponential(const OnnxNode& node) { return node.operation == "Exp" && node.inputs.size() == 1; }

// Exporting renames the tensors that it computes in advance, and gives one the name of an unused input.
class PiperTensorNames {
 public:
  PiperTensorNames(const std::string& origin, TensorInfos tensors) : origin_(origin), tensors_(std::move(tensors)) {}

  void follow(const OnnxNode& node) {
    if (reads_the_phonemes(node)) rename(node.inputs[0], kPiperEmbeddings);
    if (is_exponential(node)) rename(node.inputs[0], kNegatedLogScale);
    if (!is_convolution(node)) return;
    // A bias keeps its name.
    const std::string& named = node.inputs[node.inputs.size() > 2 ? 2 : 1];
    if (!tensors_.contains(named)) return;
    const std::string layer = named.substr(0, named.rfind('.'));
    rename(node.inputs[1], layer + ".weight");
    if (node.stride != 1) config_[kStridesKey][layer] = node.stride;
    if (node.dilation != 1) config_[kDilationsKey][layer] = node.dilation;
  }

  PiperModel finish(const Config& settings) && {
    const auto embeddings = tensors_.find(kPiperEmbeddings);
    if (embeddings == tensors_.end() || embeddings->second.shape.size() != 2)
      reject("{} is not a Piper voice, and quire runs no other ONNX model", origin_);
    if (tensors_.contains("emb_g.weight"))
      reject("{}: the voice has several speakers, and quire runs only voices with one", origin_);
    config_["model_type"] = "piper";
    config_[kPiperSettingsKey] = settings.json();
    config_["vocab_size"] = embeddings->second.shape[0];
    config_["hidden_size"] = embeddings->second.shape[1];
    // What an optimiser has added, such as shapes and scalars, has no name of a layer.
    std::erase_if(tensors_, [](const auto& entry) { return !is_vits_layer(entry.first); });
    for (const auto& [name, tensor] : tensors_) {
      if (tensor.dtype != "F32")
        reject("{}: {} is {}, and quire reads only the fp32 voices that Piper exports", origin_, name, tensor.dtype);
    }
    return {.config = {std::move(config_), origin_}, .tensors = std::move(tensors_)};
  }

 private:
  void rename(const std::string& stored, const std::string& name) {
    if (stored == name || !tensors_.contains(stored)) return;
    if (tensors_.contains(name)) reject("{} is not a Piper voice: two of its tensors would be {}", origin_, name);
    tensors_[name] = tensors_.extract(stored).mapped();
  }

  const std::string& origin_;
  TensorInfos tensors_;
  nlohmann::json config_;
};

}  // namespace

PiperSettings::PiperSettings(const Config& json) {
  refuse_other_kinds_of_voice(json);
  phoneme_ids = read_phoneme_ids(json);
  phoneme_replacements = read_phoneme_replacements(json);
  espeak_voice = checked_code(json, "espeak.voice", required_child(json, "espeak").text("voice").value_or(""));
  const std::optional<Config> stated = json.child("language");
  language = lower_case(
      checked_code(json, "language.code", stated ? stated->text("code").value_or(espeak_voice) : espeak_voice));
  std::ranges::replace(language, '_', '-');

  constexpr int kLowestRate = 8'000;
  constexpr int kHighestRate = 48'000;
  const std::int64_t rate = required_child(json, "audio").integer("sample_rate").value_or(0);
  if (rate < kLowestRate || rate > kHighestRate)
    reject("{}: audio.sample_rate must be from {} to {}", json.origin(), kLowestRate, kHighestRate);
  sample_rate = static_cast<int>(rate);
  noise_scale = read_scale(json, "noise_scale", 0.667, 0);
  length_scale = read_scale(json, "length_scale", 1, 0.1);
  duration_noise_scale = read_scale(json, "noise_w", 0.8, 0);
}

bool is_vits_layer(std::string_view tensor) {
  return std::ranges::any_of(std::array{"enc_p.", "dp.", "flow.", "dec."},
                             [&](const char* part) { return tensor.starts_with(part); });
}

PiperModel read_piper_model(const std::string& origin, Bytes file_bytes, const OnnxBytes& read,
                            const Config& settings) {
  OnnxGraph graph = read_onnx_graph(origin, file_bytes, read, [](const OnnxNode& node) {
    return is_convolution(node) || reads_the_phonemes(node) || is_exponential(node);
  });
  PiperTensorNames names(origin, std::move(graph.tensors));
  for (const OnnxNode& node : graph.nodes) names.follow(node);
  return std::move(names).finish(settings);
}

}  // namespace quire::execution
