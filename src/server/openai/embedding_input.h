#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/openai/cl100k.h"
#include "server/openai/pooled_request.h"

namespace quire::server {

// One item of an embedding request's `input`: a string, or an array of token ids.
struct EmbeddingItem {
  const Json* value;
  std::string name;  // of its field
};

std::vector<EmbeddingItem> list_embedding_items(const Fields& fields);

// Turns items into a model's inputs. An id means nothing without its vocabulary, and a request does not say which that
// is, so ids are taken only where it is certain.
class EmbeddingItemReader {
 public:
  // With `as_openai`, the request names one of OpenAI's models.
  EmbeddingItemReader(Call& call, const Fields& fields, const runtime::EmbeddingModel& model, runtime::LengthRule rule,
                      bool as_openai);

  runtime::FittedInput read(const EmbeddingItem& item);

 private:
  runtime::FittedInput read_own_ids(const EmbeddingItem& item) const;
  std::string text_of_openai_ids(const EmbeddingItem& item);
  Tokens ids_in(const EmbeddingItem& item) const;

  Call& call_;
  const Fields& fields_;
  const runtime::EmbeddingModel& model_;
  const runtime::LengthRule rule_;
  const bool as_openai_;
  const std::optional<bool> add_special_;
  const runtime::InputFormat format_;
  const std::optional<std::string> asked_prompt_;
  std::optional<Cl100k> cl100k_;  // read when it is first needed
  Bytes reserved_text_ = 0;       // the longest decoded text that memory has been reserved for
};

}  // namespace quire::server
