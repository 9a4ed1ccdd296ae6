#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "execution/config.h"

// What sentence-transformers' files say of a model: how a text becomes its input, and its states one vector.
namespace quire::models {

// In the order in which sentence-transformers joins them, when its older files name several.
enum class Pooling { cls, max, mean, mean_sqrt_length, weighted_mean, last_token };

// A linear layer on the pooled vector, whose weights lie in a folder of its own.
struct DenseModule {
  std::string folder;
  int inputs;
  int outputs;
  bool biased;
  bool with_tanh;

  // Its tensors are known by this and their own names.
  std::string tensor_prefix() const { return folder + "/"; }
};

struct SentenceModules {
  std::vector<Pooling> poolings;  // joined end to end; empty without a Pooling module
  std::optional<int> pooled_width;
  bool pools_prompt = true;
  std::vector<DenseModule> dense;
  bool normalizes = false;
  bool scores_by_sigmoid = true;  // a cross-encoder's; if not, its score is the logit

  std::optional<int> max_tokens;
  bool lower_case = false;
  bool uses_token_types = true;
  std::map<std::string, std::string> prompts;  // by name: what goes before a text
  std::string default_prompt;
};

// The small files beside a model's config.
struct SideFiles {
  std::function<std::optional<std::string>(const std::string& name)> read;  // empty if there is no such file
  std::function<std::string(const std::string& name)> origin_of;            // for messages
};

// Refuses, by name, a module or a setting that quire cannot follow. A decoder without a Pooling module is a text model,
// and nothing more of it is read.
SentenceModules read_sentence_modules(const execution::Config& config, const SideFiles& files);

}  // namespace quire::models
