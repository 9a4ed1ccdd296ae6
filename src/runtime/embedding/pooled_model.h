#pragma once

#include <optional>

#include "runtime/embedding/input_format.h"
#include "runtime/embedding/pack_planner.h"
#include "runtime/served_model.h"

namespace quire::runtime {

// A model that makes one vector of each input.
struct PooledModel : ServedModel {
  PooledModel(ServedModel model, InputFormat input_format, int vector_size, std::optional<PackPlanner> pack_planner)
      : ServedModel(std::move(model)), format(std::move(input_format)), dimensions(vector_size), packs(pack_planner) {}

  InputFormat format;
  int dimensions;
  std::optional<PackPlanner> packs;  // an encoder's. A decoder takes each input as a prompt
};

struct EmbeddingModel : PooledModel {
  static constexpr ModelKind kKind = ModelKind::embedding;
  using PooledModel::PooledModel;
};

// A cross-encoder. Its input is a query with a document, and its vector is their one logit.
struct RerankModel : PooledModel {
  static constexpr ModelKind kKind = ModelKind::rerank;
  using PooledModel::PooledModel;
};

}  // namespace quire::runtime
