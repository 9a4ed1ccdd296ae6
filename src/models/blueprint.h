#pragma once

#include <variant>

#include "execution/config.h"
#include "models/embedding/last_token.h"
#include "models/embedding/text_encoder.h"
#include "models/language_model.h"
#include "models/parakeet/parakeet.h"
#include "models/vits/vits.h"
#include "models/weights/checkpoint.h"
#include "models/whisper.h"

namespace quire::models {

// What a family makes of a config and a checkpoint: every layer described, every shape checked, and no matrix read.
// There is one alternative for each kind of model.
using Blueprint = std::variant<LanguageModelSpec, WhisperSpec, ParakeetSpec, TextEncoderSpec, LastTokenSpec, VitsSpec>;

// Refuses, by name, a family, an option or a tensor that does not fit. Of a multimodal model it reads the language
// model.
Blueprint read_blueprint(const execution::Config& whole, Checkpoint& checkpoint, const SentenceModules& modules = {});

// The precision that a model runs at when `asked` is. Only the large Whisper models hear as well at int4, and
// vectors made at int4 would not match those of any other program. A voice's activations stay in fp32.
execution::Precision precision_for(const Blueprint& blueprint, execution::Precision asked);

}  // namespace quire::models
