#pragma once

#include <cstddef>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>

#include "base/reserver.h"
#include "text/tokenizer/tokenizer.h"

namespace quire::text {

class CallReader;
class TokenTrie;

// The JSON texts that a schema admits, as choices among one tokenizer's tokens. Threads may share it.
class Grammar {
 public:
  enum class Reach {
    whole_reply,
    // Any text, but an object that fits the schema as far as its first value, a string, must go on to fit it.
    named_objects,
  };

  // {"type": "object"} gives any JSON object. A schema for which no reply is sure to be valid is an Error.
  Grammar(const nlohmann::ordered_json& schema, std::shared_ptr<const TokenTrie> trie, Reach reach = Reach::whole_reply,
          const Reserver& reserve = {});
  // For a reply in the reader's notation, as far as the reader is strict. The first schema is as from
  // Conversation::call_schema(), and the second is of the content. Either is null where the reader does not need it.
  Grammar(const CallReader& reader, const nlohmann::ordered_json& call_schema,
          const nlohmann::ordered_json& content_schema, std::shared_ptr<const TokenTrie> trie,
          const Reserver& reserve = {});
  ~Grammar();

  // The most that it holds beside its masks.
  Bytes rule_bytes() const;

 private:
  friend class GrammarState;
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

// How far one reply has come in a grammar. Cheap to copy.
class GrammarState {
 public:
  explicit GrammarState(std::shared_ptr<const Grammar> grammar);

  // Sets the scores of forbidden tokens to -infinity. End tokens are allowed only where the text is a whole value.
  // Throws if that leaves no token, which takes a vocabulary that cannot spell every byte.
  void mask(std::span<float> scores, std::span<const Token> end_tokens) const;
  // Takes a token that mask() allowed. A special token changes nothing, unless it is a marker of the notation.
  void advance(Token token);
  // The state after a token, if its text keeps to the grammar. For a grammar that reaches over the whole reply.
  std::optional<GrammarState> after(Token token) const;
  // Nothing more can follow.
  bool complete() const;
  // Up to `most` bytes of ASCII that must come next, but for white space. That is put where people usually put it.
  // It is for guessing, and empty in a notation: of a union's options, only the first and the last that are still open
  // have a say.
  std::string forced_text(std::size_t most) const;

 private:
  struct Position;
  std::shared_ptr<const Grammar> grammar_;
  std::shared_ptr<const Position> position_;
};

}  // namespace quire::text
