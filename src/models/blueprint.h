#pragma once

#include <variant>

#include "execution/config.h"
#include "models/language_model.h"
#include "models/weights/checkpoint.h"
#include "models/whisper.h"

namespace quire::models {

// What a family makes of a config and a checkpoint: every layer described, every shape checked, and no matrix read.
// There is one alternative for each kind of model.
using Blueprint = std::variant<LanguageModelSpec, WhisperSpec>;

// Refuses, by name, a family, an option or a tensor that does not fit. Of a multimodal model it reads the language
// model.
Blueprint read_blueprint(const execution::Config& whole, Checkpoint& checkpoint);

// The precision that a model runs at when `asked` is. Only the large Whisper models hear as well at int4.
execution::Precision precision_for(const Blueprint& blueprint, execution::Precision asked);

}  // namespace quire::models
