#include "text/tokenizer/tokenizer.h"

#include <algorithm>
#include <map>
#include <variant>

#include "base/error.h"
#include "base/file.h"
#include "base/json_file.h"
#include "base/tokenizer_files.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/post_processor.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/token_decoder.h"
#include "text/tokenizer/token_list.h"
#include "text/tokenizer/tokenizer_file.h"
#include "text/tokenizer/unigram.h"
#include "text/tokenizer/vocabulary.h"
#include "text/tokenizer/vocabulary_files.h"
#include "text/tokenizer/word_piece.h"
#include "text/utf8.h"

namespace quire::text {
namespace {

// U+FDD0 inside a special token's spelling keeps it from matching, and is taken out before the text is cut into words.
// A U+FDD0 that was in the text already is followed by U+FDD1.
constexpr std::string_view kMark = "\xEF\xB7\x90";
constexpr std::string_view kMarkWasText = "\xEF\xB7\x91";

std::string without_marks(std::string_view text) {
  std::string plain;
  for (std::size_t at = 0; (at = text.find(kMark)) != std::string_view::npos;) {
    plain += text.substr(0, at);
    text.remove_prefix(at + kMark.size());
    if (text.starts_with(kMarkWasText)) {
      plain += kMark;
      text.remove_prefix(kMarkWasText.size());
    }
  }
  return plain.append(text);
}

AddedToken read_added_token(Token id, const nlohmann::json& entry) {
  const bool special = setting_of(entry, "special", false);
  return {.id = id,
          .spelling = entry.at("content"),
          .special = special,
          .normalized = setting_of(entry, "normalized", !special),
          .single_word = setting_of(entry, "single_word", false),
          .lstrip = setting_of(entry, "lstrip", false),
          .rstrip = setting_of(entry, "rstrip", false)};
}

// tokenizer_config.json may add tokens, change their flags, and make special tokens of ordinary entries.
std::map<Token, AddedToken> read_added_tokens(const TokenizerFile& file, const nlohmann::json& config,
                                              const Vocabulary& vocabulary) {
  std::map<Token, AddedToken> added;
  const std::map<std::string, Token> ids = ids_of_added_tokens(file);
  for (const nlohmann::json& entry : member_of(file.settings, "added_tokens")) {
    const auto id = ids.find(entry.at("content"));
    if (id != ids.end()) added[id->second] = read_added_token(id->second, entry);
  }
  for (const auto& entry : member_of(config, "added_tokens_decoder").items()) {
    const auto known = ids.find(configured_spelling(entry.value()));
    const Token id = known != ids.end() ? known->second : checked_token_id(nlohmann::json::parse(entry.key()));
    AddedToken token = read_added_token(id, entry.value());
    if (!added.contains(id) || added[id].spelling == token.spelling) added[id] = std::move(token);
  }
  const auto make_special = [&](const nlohmann::json& token) {
    const std::string spelling = configured_spelling(token);
    if (const std::optional<Token> id = vocabulary.find(spelling))
      added.try_emplace(*id, AddedToken{*id, spelling, true});
  };
  for (const char* role : kSpecialTokenRoles) make_special(member_of(config, role));
  for (const char* list : {"additional_special_tokens", "extra_special_tokens"}) {
    for (const nlohmann::json& token : member_of(config, list)) make_special(token);
  }
  return added;
}

// transformers' classes of the BERT kind set these options from tokenizer_config.json, whatever tokenizer.json says.
nlohmann::json normalizer_settings(const TokenizerFile& file, const nlohmann::json& config) {
  nlohmann::json settings = member_of(file.settings, "normalizer");
  const nlohmann::json& name = member_of(config, "tokenizer_class");
  const bool keeps_file = name == "PreTrainedTokenizerFast" || name == "TokenizersBackend";
  if (member_of(settings, "type") == "BertNormalizer" && !keeps_file) settings.update(bert_options_in(config));
  return settings;
}

using WordEncoder = std::variant<Bpe, WordPiece, Unigram>;

WordEncoder word_encoder_of(const TokenizerFile& file, const Vocabulary& vocabulary, bool byte_level) {
  if (file.model == TokenizerFile::Model::bpe) return Bpe(file, vocabulary, byte_level);
  if (byte_level) reject("ByteLevel is supported only with BPE");
  if (file.model == TokenizerFile::Model::word_piece) return WordPiece(file, vocabulary);
  return Unigram(file, vocabulary);
}

// Runs `read`, and puts `files` into its errors.
template <typename Read>
auto naming_in_errors(std::string_view files, const Read& read) {
  try {
    return read();
  } catch (const nlohmann::json::exception& error) {
    const std::string_view message = error.what();
    reject("{} is malformed: {}", files, valid_utf8(message.substr(message.find("] ") + 2)));
  } catch (const Error& error) {
    reject("{} cannot be used: {}", files, error.what());
  }
}

}  // namespace

struct Tokenizer::Tables {
  Tables(const TokenizerFile& file, const nlohmann::json& config);

  enum class Specials { parsed, parsed_unless_marked, text };
  Tokens encode(std::string_view text, Specials specials, bool add_special) const;
  // Added tokens go to `out`, and the words between them to `encode_word`.
  void split(std::string_view text, Specials specials, Tokens& out, const PreTokenizer::Sink& encode_word) const;

  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  Vocabulary vocabulary;
  WordEncoder word_encoder;
  PostProcessor post_processor;
  TokenDecoder decoder;
  AddedTokenFinder raw_added;
  AddedTokenFinder normalized_added;
  AddedTokenFinder special_spellings;
  std::map<std::string, Token, std::less<>> added_ids;
  StringTable bytes;  // by id
  std::vector<bool> special;
};

Tokenizer::Tables::Tables(const TokenizerFile& file, const nlohmann::json& config)
    : normalizer(normalizer_settings(file, config)),
      pre_tokenizer(file.settings),
      vocabulary(file),
      word_encoder(word_encoder_of(file, vocabulary, pre_tokenizer.byte_level())),
      post_processor(member_of(file.settings, "post_processor")),
      decoder(file, pre_tokenizer.byte_level()) {
  std::map<Token, AddedToken> added = read_added_tokens(file, config, vocabulary);
  const StringTable& spellings = vocabulary.spellings();
  special.resize(std::max<std::size_t>(spellings.size(), added.empty() ? 0 : added.rbegin()->first + 1));
  for (auto& [id, token] : added) {
    added_ids[token.spelling] = id;
    special[id] = token.special;
    if (token.special) special_spellings.add(token);
    if (token.normalized) token.spelling = normalizer(token.spelling);
    (token.normalized ? normalized_added : raw_added).add(token);
  }
  for (std::size_t id = 0; id < special.size(); ++id) {
    const auto token = added.find(static_cast<Token>(id));
    const std::string_view spelling = id < spellings.size() ? spellings[id] : "";
    bytes.push_back(decoder.bytes_of(token == added.end() ? spelling : token->second.spelling));
  }
}

Tokens Tokenizer::Tables::encode(std::string_view text, Specials specials, bool add_special) const {
  if (!is_valid_utf8(text)) reject("the text is not valid UTF-8");
  Tokens out;
  const auto encode_words = [&]<typename Encoder>(const Encoder& encoder) {
    typename Encoder::Scratch scratch;
    split(text, specials, out, [&](std::string_view word, bool) { encoder.encode(word, scratch, out); });
  };
  std::visit(encode_words, word_encoder);
  if (add_special) post_processor.add_special_tokens(out);
  return out;
}

void Tokenizer::Tables::split(std::string_view text, Specials specials, Tokens& out,
                              const PreTokenizer::Sink& encode_word) const {
  const bool parse_special = specials != Specials::text;
  raw_added.split(text, parse_special, out, [&](std::string_view raw, std::size_t raw_offset) {
    normalized_added.split(normalizer(raw), parse_special, out, [&](std::string_view stretch, std::size_t offset) {
      const bool first = raw_offset == 0 && offset == 0;
      if (specials == Specials::parsed_unless_marked) {
        pre_tokenizer.split(without_marks(stretch), first, encode_word);
      } else {
        pre_tokenizer.split(stretch, first, encode_word);
      }
    });
  });
}

Tokenizer Tokenizer::load(const std::filesystem::path& folder) {
  const std::filesystem::path config_file = folder / "tokenizer_config.json";
  try {
    const nlohmann::json config =
        parse_json_object(exists(config_file) ? read_file(config_file) : "{}", "tokenizer_config.json");
    const bool has_merges = exists(folder / kVocabularyFile);
    Tokenizer tokenizer;
    if (exists(folder / kTokenizerFile) || !(has_merges || exists(folder / kWordPieceFile))) {
      std::string text = read_file(folder / kTokenizerFile);
      tokenizer.tables_ = naming_in_errors(kTokenizerFile, [&] {
        // The text is freed before the tables are built, which lowers the peak of memory.
        const TokenizerFile file = TokenizerFile::parse(std::string(std::move(text)));
        return std::make_shared<const Tables>(file, config);
      });
      return tokenizer;
    }
    tokenizer.tables_ = naming_in_errors(has_merges ? "vocab.json with merges.txt" : kWordPieceFile, [&] {
      const TokenizerFile file =
          has_merges ? read_vocabulary_files(folder, config) : read_word_piece_file(folder, config);
      return std::make_shared<const Tables>(file, nlohmann::json::object());
    });
    return tokenizer;
  } catch (const Error& error) {
    reject("{}: {}", folder.native(), error.what());
  }
}

Tokenizer Tokenizer::parse(std::string_view tokenizer_json) {
  Tokenizer tokenizer;
  tokenizer.tables_ = naming_in_errors(kTokenizerFile, [&] {
    return std::make_shared<const Tables>(TokenizerFile::parse(tokenizer_json), nlohmann::json::object());
  });
  return tokenizer;
}

Tokenizer Tokenizer::of_list(const TokenList& list, std::string_view origin) {
  Tokenizer tokenizer;
  tokenizer.tables_ = naming_in_errors(fmt::format("the tokenizer of {}", origin), [&] {
    return std::make_shared<const Tables>(tokenizer_file_of(list), nlohmann::json::object());
  });
  return tokenizer;
}

Tokens Tokenizer::encode(std::string_view text, Options options) const {
  return tables_->encode(text, options.parse_special ? Tables::Specials::parsed : Tables::Specials::text,
                         options.add_special);
}

TokenizedInput Tokenizer::encode_single(std::string_view text, std::optional<std::size_t> max_tokens) const {
  return tables_->post_processor.frame(encode(text, {.add_special = false}), max_tokens);
}

TokenizedInput Tokenizer::frame_pair(std::span<const Token> first, std::span<const Token> second,
                                     std::optional<std::size_t> max_tokens) const {
  return tables_->post_processor.frame(first, second, max_tokens);
}

Tokens Tokenizer::encode_marked(std::string_view text, bool add_special) const {
  return tables_->encode(text, Tables::Specials::parsed_unless_marked, add_special);
}

std::string Tokenizer::mark_special_text(std::string_view text) const {
  std::string marked;
  marked.reserve(text.size());
  while (!text.empty()) {
    const std::string_view character = text.substr(0, first_character(text).size);
    marked += character;
    if (character == kMark) {
      marked += kMarkWasText;
    } else if (tables_->special_spellings.starts_with_special(text)) {
      marked += kMark;
    }
    text.remove_prefix(character.size());
  }
  return marked;
}

std::string Tokenizer::decode(std::span<const Token> tokens, bool keep_special) const {
  std::string bytes;
  for (const Token token : tokens) {
    if (keep_special || !is_special(token)) bytes += bytes_of(token);
  }
  return valid_utf8(std::string_view(bytes).substr(drops_leading_space() && bytes.starts_with(' ') ? 1 : 0));
}

std::string_view Tokenizer::bytes_of(Token token) const {
  return token >= 0 && token < size() ? tables_->bytes[token] : std::string_view();
}

bool Tokenizer::is_special(Token token) const { return token >= 0 && token < size() && tables_->special[token]; }

bool Tokenizer::has_special(std::string_view spelling) const {
  const std::optional<Token> token = find(spelling);
  return token && is_special(*token);
}

std::optional<Token> Tokenizer::find(std::string_view spelling) const {
  const auto added = tables_->added_ids.find(spelling);
  return added == tables_->added_ids.end() ? tables_->vocabulary.find(spelling) : added->second;
}

int Tokenizer::size() const { return static_cast<int>(tables_->bytes.size()); }

bool Tokenizer::drops_leading_space() const { return tables_->decoder.drops_leading_space(); }

}  // namespace quire::text
