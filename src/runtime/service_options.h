#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "accel/options.h"
#include "base/bytes.h"
#include "execution/formats.h"

namespace quire::runtime {

// What a model uses where a request is silent. Each that is set beats the checkpoint's generation_config.json.
struct ModelDefaults {
  std::optional<float> temperature;
  std::optional<float> top_p;
  std::optional<int> top_k;  // 0: off
  std::optional<float> min_p;
  std::optional<float> repetition_penalty;
  std::optional<float> frequency_penalty;
  std::optional<float> presence_penalty;
  std::optional<std::string> system_prompt;  // for a chat that has no system message
  std::optional<std::string> language;       // of the recordings that a recognition model gets
};

struct ModelChoice {
  std::string name;    // the id that clients use
  std::string source;  // a hub id, a folder or a GGUF file
  std::vector<std::string> aliases;
  std::optional<execution::KvMode> kv_mode;  // beats the service's
  ModelDefaults defaults;
  std::optional<execution::Precision> precision;  // beats the service's
  std::optional<int> context;                     // most tokens in one sequence, up to the model's own limit
  std::string unlisted_name;                      // a folder's path: clients may use it, and no reply shows it
  std::map<std::string, std::string> origins;     // where each key of its table was set: "quire.toml:7: top_p"
  std::optional<std::string> draft;               // the source of a small model that guesses its tokens
  std::optional<bool> pinned;                     // empty: if all the named models fit together
};

// A model's draft is stored as the model is.
inline ModelChoice draft_choice_of(const ModelChoice& model) {
  const std::string source = model.draft.value_or("");
  return {.name = source, .source = source, .kv_mode = model.kv_mode, .precision = model.precision};
}

struct KvBudget {
  enum class Kind { automatic, none, fixed } kind = Kind::automatic;
  Bytes bytes = 0;  // with `fixed`
};

struct ServiceOptions {
  std::vector<ModelChoice> models;
  accel::BackendOptions backend;
  std::optional<execution::Precision> asked_precision;  // empty: the backend's own default
  std::optional<execution::KvMode> kv_mode;             // empty: the backend's own default
  std::optional<Bytes> memory_limit;
  KvBudget kv_budget;
  Bytes prefix_cache = kGiB;
  std::string prefix_cache_folder;  // empty: prefixes are not kept on disk
  Bytes prefix_cache_on_disk = 8 * kGiB;
  std::vector<std::string> tenants;  // their keys, so that the disk can keep their prefixes apart
  bool on_demand = false;
  std::optional<double> idle_unload_seconds;
  Bytes max_spool = 16 * kGiB;
  int max_queue = 256;
  int tts_jobs = 0;  // synthesiser processes to set memory aside for
  bool speculation = true;
  std::optional<std::string> draft;  // for the first text model
  std::string weight_cache_folder;   // empty: packed weights are not kept
  Bytes weight_cache = 20 * kGiB;

  execution::Precision precision_of(const ModelChoice& model) const {
    return model.precision.value_or(backend.precision);
  }

  execution::KvMode kv_mode_of(const ModelChoice& model) const {
    return model.kv_mode.value_or(kv_mode.value_or(accel::default_kv_mode(backend.kind, precision_of(model))));
  }
};

}  // namespace quire::runtime
