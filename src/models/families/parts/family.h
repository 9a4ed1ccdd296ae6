#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "models/blueprint.h"

// What the families share in reading a config. Every `fallback` is the family's default in transformers.
namespace quire::models {

using Family = Blueprint(const execution::Config& config, Checkpoint& checkpoint);

// Refuses a value that is not a whole number from 1 to the field's limit.
int read_size(const execution::Config& config, execution::Field field, int fallback);
// The same, for a family's own spelling of the field.
int read_size(const execution::Config& config, execution::Field field, std::string_view key, int fallback);
// The same, from 1 to 1024, for a small count that is no Field, such as that of taps or experts.
int read_count(const execution::Config& config, std::string_view key, int fallback);

float read_positive(const execution::Config& config, std::string_view key, double fallback);
accel::Activation read_activation(const execution::Config& config, std::string_view key, std::string_view fallback);
void refuse_flag(const execution::Config& config, std::string_view key);

// A GGUF file departs from transformers' layout in ways that only its family knows.
bool is_from_gguf(const execution::Config& config);

// [layer]: whether `layer_types` names it as `special`, and not as full_attention. Without that list, fallback(layer).
std::vector<bool> read_layer_types(const execution::Config& config, int layers, std::string_view special,
                                   const std::function<bool(int layer)>& fallback);

// 0 if `sliding_window` is null, or too long to hide anything. `fallback` is for a config without the key.
int read_window(const execution::Config& config, int context, int fallback);

// For a family whose heads divide the width among them.
int divided_head_size(const execution::Config& config, int width, int heads);
void check_heads(const execution::Config& config, const TransformerShape& shape);
float usual_attention_scale(const TransformerShape& shape);

// A depthwise convolution's `name`.weight, as [taps][channels]. `shape` is [channels], and then its taps on each axis.
std::vector<float> read_depthwise_weights(Checkpoint& checkpoint, const std::string& name,
                                          const std::vector<std::int64_t>& shape);

// Fills in the token table and the head. Either may stand for the other when they are tied.
void read_embeddings(LanguageModelSpec& model, Checkpoint& checkpoint, const std::string& table,
                     const std::string& head, int size, bool tied);

}  // namespace quire::models
