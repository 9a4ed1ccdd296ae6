#pragma once

#include <cstddef>
#include <optional>

#include "execution/config.h"

// Where a config keeps the sizes of its model's layers. The estimator and the loaders both read them through these.
namespace quire::execution {

// The language model's part of a config, with the defaults that its family leaves out of the file.
Config language_config(const Config& config);

// Whether it is of BERT's kind, which reads a whole text at once and so keeps no K/V.
bool is_text_encoder(const Config& config);

// Whether it is of Parakeet's kind, whose decoder has a small state and no attention. Its sizes are its encoder's.
bool is_transducer(const Config& config);

// What per_layer_config changes for one layer.
std::optional<Config> overrides_of_layer(const Config& config, std::size_t layer);

}  // namespace quire::execution
