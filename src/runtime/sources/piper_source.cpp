#include "runtime/sources/piper_source.h"

#include <nlohmann/json.hpp>

#include "base/json_file.h"
#include "execution/onnx/piper_model.h"
#include "hub/voice_files.h"
#include "hub/voice_names.h"

namespace quire::runtime {
namespace {

constexpr Bytes kLargestVoiceSettings = kMiB;

// Also refuses a kind of voice that quire cannot run, so that its weights are never fetched.
execution::Config read_voice_settings(const hub::VoiceFile& voice) {
  const std::string origin = hub::settings_file_of(voice.origin);
  const std::filesystem::path path = hub::settings_file_of(voice.path);
  if (File::open(path).size() > kLargestVoiceSettings)
    reject("{} is larger than {}", origin, format_bytes(kLargestVoiceSettings));
  execution::Config settings(parse_json_object(read_file(path), origin), origin);
  const execution::PiperSettings checked(settings);
  return settings;
}

execution::PiperModel read_voice_model(const hub::VoiceFile& voice, const File& file) {
  const auto read = [&file](Bytes offset, Bytes count) {
    std::string bytes(count, '\0');
    file.read_at(offset, bytes.data(), count);
    return bytes;
  };
  return execution::read_piper_model(voice.origin, file.size(), read, read_voice_settings(voice));
}

class PiperSource final : public ModelSource {
 public:
  explicit PiperSource(const hub::VoiceFile& voice)
      : path_(voice.path),
        file_(std::make_shared<const models::WeightFile>(voice.path)),
        model_(read_voice_model(voice, file_->file())) {}

  ModelOutline outline() const { return {.config = model_.config, .tensors = model_.tensors}; }

  const std::filesystem::path& path() const override { return path_; }
  execution::Config config() const override { return model_.config; }

  models::StoredTensors tensors(const accel::VectorMath& math) const override {
    models::StoredTensors tensors;
    tensors.reserve(model_.tensors.size());
    for (const auto& [name, info] : model_.tensors)
      tensors.push_back(std::make_shared<models::StoredTensor>(file_, name, info, math));
    return tensors;
  }

  // A voice reads phonemes, so this one makes no tokens of any text.
  text::Tokenizer tokenizer() const override {
    return text::Tokenizer::parse(
        R"({"model": {"type": "BPE", "vocab": {"\u0000": 0}, "merges": []}, "decoder": {"type": "Fuse"}})");
  }
  text::ChatTemplate chat_template() const override { return {"", "", {}, model_.config.origin()}; }
  nlohmann::json settings(const std::string& /*file*/) const override { return nlohmann::json::object(); }

 private:
  std::filesystem::path path_;
  std::shared_ptr<const models::WeightFile> file_;
  execution::PiperModel model_;
};

}  // namespace

std::unique_ptr<ModelSource> open_piper(const std::string& name, bool thorough) {
  auto source = std::make_unique<PiperSource>(hub::fetch_voice(name, thorough, read_voice_settings));
  if (thorough) source->outline().blueprint();
  return source;
}

ModelOutline read_piper_outline(const std::string& name) {
  return PiperSource(hub::fetch_voice(name, /*thorough=*/false, read_voice_settings)).outline();
}

}  // namespace quire::runtime
