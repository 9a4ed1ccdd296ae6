#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "audio/dsp/log_mel.h"
#include "base/token.h"
#include "execution/formats.h"
#include "runtime/asr/known_languages.h"
#include "runtime/whisper/window_policy.h"
#include "text/tokenizer/tokenizer.h"

namespace quire::runtime {

class ModelSource;

// How one Whisper checkpoint is prompted and read. Immutable.
class WhisperFormat {
 public:
  // The sizes are those of the loaded model. `language` is the operator's default, which beats the checkpoint's; a bad
  // one throws `usage`.
  WhisperFormat(const ModelSource& source, const text::Tokenizer& tokenizer, int mel_bins, int vocabulary,
                const execution::KvLayout& decoder, const std::optional<std::string>& language = std::nullopt);

  // Text tokens lie below `end` and timestamps from `first_timestamp` on; the other special tokens lie between.
  struct Special {
    Token end;
    Token start;
    Token previous;
    Token transcribe;
    Token translate;
    Token no_speech;
    Token no_timestamps;
    Token first_timestamp;
  };

  // The tokens that start a transcript.
  Tokens opening(const std::string& language, bool translate, bool timestamps) const;

  bool multilingual() const { return !languages.empty(); }
  bool is_timestamp(Token token) const { return token >= special.first_timestamp; }
  // A timestamp's time, in frames of 10 ms.
  int frame_of(Token timestamp) const { return 2 * (timestamp - special.first_timestamp); }

  Special special;
  std::map<std::string, Token> languages;  // by code; none in an English-only model
  KnownLanguages known_languages;
  // Turbo and the distilled checkpoints have a pruned decoder, which was trained again on transcripts alone.
  bool pruned_decoder = false;
  Tokens suppressed;
  Tokens suppressed_at_start;
  int latest_first_timestamp;  // counted from first_timestamp
  std::vector<AttentionHead> alignment_heads;
  audio::LogMel log_mel;
};

// The codes of a checkpoint's languages, without loading it.
std::set<std::string> read_whisper_languages(const ModelSource& source);

}  // namespace quire::runtime
