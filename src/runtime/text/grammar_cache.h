#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "text/grammar/grammar.h"
#include "text/tokenizer/tokenizer.h"

namespace quire::runtime {

// The grammars that were used last, over one trie that the first of them builds. Threads may share it.
class GrammarCache {
 public:
  using Pointer = std::shared_ptr<const text::Grammar>;
  using Maker = std::function<Pointer(std::shared_ptr<const text::TokenTrie>)>;

  explicit GrammarCache(text::Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {}

  // `description` tells apart all that `make` depends on. Errors name the request's `field`.
  Pointer get(int tenant, std::string description, const char* field, const Maker& make);

 private:
  using Key = std::pair<int, std::string>;  // tenant, description
  using Entry = std::pair<Key, Pointer>;

  text::Tokenizer tokenizer_;
  std::mutex mutex_;
  std::shared_ptr<const text::TokenTrie> trie_;
  std::list<Entry> entries_;  // the latest first
};

}  // namespace quire::runtime
