#pragma once

#include <optional>
#include <string>
#include <vector>

#include "accel/options.h"
#include "base/bytes.h"
#include "execution/formats.h"

namespace quire::tasks {

struct ModelChoice {
  std::string name;    // the id that clients use
  std::string source;  // a hub id or a folder
  std::vector<std::string> aliases;
  std::optional<execution::KvMode> kv_mode;  // beats the service's
};

struct KvBudget {
  enum class Kind { automatic, none, fixed } kind = Kind::automatic;
  Bytes bytes = 0;  // with `fixed`
};

struct ServiceOptions {
  std::vector<ModelChoice> models;
  accel::BackendOptions backend;
  std::optional<execution::Precision> asked_precision;  // empty: the backend's own default
  std::optional<execution::KvMode> kv_mode;             // empty: fp32 at fp32 precision and on the board, else fp16
  std::optional<Bytes> memory_limit;
  KvBudget kv_budget;
  Bytes prefix_cache = kGiB;
  int max_queue = 256;
  int speech_jobs = 0;  // synthesiser processes to set memory aside for

  execution::KvMode kv_mode_of(const ModelChoice& model) const {
    const bool exact = backend.precision == execution::Precision::fp32 || backend.kind == accel::BackendKind::board;
    return model.kv_mode.value_or(kv_mode.value_or(exact ? execution::KvMode::fp32 : execution::KvMode::fp16));
  }
};

}  // namespace quire::tasks
