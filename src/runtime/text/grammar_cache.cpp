#include "runtime/text/grammar_cache.h"

#include <algorithm>

#include "base/error.h"
#include "text/grammar/token_trie.h"

namespace quire::runtime {
namespace {

constexpr std::size_t kCachedGrammars = 8;
constexpr Bytes kMostCachedRuleBytes = kMiB;  // of each; no request answers for a cached grammar's memory

}  // namespace

GrammarCache::Pointer GrammarCache::get(int tenant, std::string description, const char* field, const Maker& make) {
  Key key{tenant, std::move(description)};
  std::unique_lock lock(mutex_);
  if (const auto known = std::ranges::find(entries_, key, &Entry::first); known != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, known);
    return known->second;
  }
  if (!trie_) trie_ = std::make_shared<const text::TokenTrie>(tokenizer_);
  std::shared_ptr<const text::TokenTrie> trie = trie_;
  lock.unlock();
  Pointer grammar;
  try {
    grammar = make(std::move(trie));
  } catch (const Error& error) {
    throw Error(error.fault(), error.what(), field);
  }
  if (grammar->rule_bytes() > kMostCachedRuleBytes) return grammar;
  lock.lock();
  entries_.emplace_front(std::move(key), grammar);
  if (entries_.size() > kCachedGrammars) entries_.pop_back();
  return grammar;
}

}  // namespace quire::runtime
