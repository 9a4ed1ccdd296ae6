#include "runtime/sources/gguf_source.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "execution/gguf/gguf_model.h"
#include "hub/gguf_files.h"
#include "models/blueprint.h"
#include "text/tokenizer/token_list.h"

namespace quire::runtime {
namespace {

using execution::GgufHeader;

std::vector<GgufHeader> read_headers(hub::GgufFiles& files) {
  std::vector<GgufHeader> headers;
  headers.reserve(files.parts());
  for (int part = 0; part < files.parts(); ++part) {
    headers.emplace_back(files.origin_of(part), files.size_of(part),
                         std::bind_front(&hub::GgufFiles::read, &files, part));
  }
  execution::check_gguf_parts(headers);
  return headers;
}

ModelOutline outline_of(std::span<const GgufHeader> headers) {
  const execution::Config config = execution::config_of_gguf(headers);
  execution::TensorInfos tensors;
  for (const GgufHeader& header : headers) {
    execution::TensorInfos more = execution::tensors_of_gguf(header, config);
    tensors.merge(more);
    if (!more.empty()) reject("{} holds a second tensor {}", header.origin(), more.begin()->first);
  }
  return {.config = config, .tensors = std::move(tensors)};
}

// `role` is as in tokenizer.ggml.eos_token_id. A file with no such token may give -1, signed or not.
std::optional<Token> token_in_role(const GgufHeader& header, std::string_view role) {
  // Files from before the ids were stored leave them to SentencePiece.
  static const std::map<std::string_view, Token> kSentencePieceIds{{"unknown", 0}, {"bos", 1}, {"eos", 2}};
  std::optional<std::int64_t> id = header.integer(fmt::format("tokenizer.ggml.{}_token_id", role));
  if (!id && header.text("tokenizer.ggml.model") == "llama" && kSentencePieceIds.contains(role)) {
    id = kSentencePieceIds.at(role);
  }
  if (!id || *id < 0 || *id > std::numeric_limits<Token>::max()) return std::nullopt;
  return static_cast<Token>(*id);
}

// Files from before the name was stored leave it to the architecture.
std::string splitting_of(const GgufHeader& header) {
  if (const std::optional<std::string> name = header.text("tokenizer.ggml.pre")) return *name;
  const std::string architecture = header.text("general.architecture").value_or("");
  if (architecture == "gpt2") return "gpt-2";
  return architecture == "starcoder" || architecture == "qwen2" ? architecture : "";
}

text::TokenList token_list_of(const GgufHeader& header) {
  using Kind = text::TokenList::Kind;
  const std::optional<std::string> model = header.text("tokenizer.ggml.model");
  if (!model) reject("{} holds no tokenizer", header.origin());
  text::TokenList list{.model = *model,
                       .splitting = splitting_of(header),
                       .spellings = header.texts("tokenizer.ggml.tokens"),
                       .scores = header.numbers("tokenizer.ggml.scores"),
                       .merges = header.texts("tokenizer.ggml.merges"),
                       .start = token_in_role(header, "bos"),
                       .end = token_in_role(header, "eos"),
                       .unknown = token_in_role(header, "unknown"),
                       .adds_start = header.flag("tokenizer.ggml.add_bos_token"),
                       .adds_end = header.flag("tokenizer.ggml.add_eos_token").value_or(false),
                       .adds_space = header.flag("tokenizer.ggml.add_space_prefix").value_or(true)};
  for (const double kind : header.numbers("tokenizer.ggml.token_type")) {
    const bool is_known = kind >= static_cast<int>(Kind::normal) && kind <= static_cast<int>(Kind::byte);
    list.kinds.push_back(is_known ? static_cast<Kind>(static_cast<int>(kind)) : Kind::normal);
  }
  if (list.kinds.empty()) list.kinds.assign(list.spellings.size(), Kind::normal);
  return list;
}

// A file names one end token of each role, where generation_config.json had a list. The rest are known by spelling.
Tokens end_tokens_of(const GgufHeader& header) {
  Tokens tokens;
  for (const char* role : {"eos", "eot", "eom"}) {
    if (const std::optional<Token> token = token_in_role(header, role)) tokens.push_back(*token);
  }
  for (const Token token : token_list_of(header).turn_ends()) tokens.push_back(token);
  return tokens;
}

class GgufSource final : public ModelSource {
 public:
  explicit GgufSource(const std::vector<std::filesystem::path>& paths) : path_(paths.front()) {
    for (const std::filesystem::path& path : paths) {
      const File& file = files_.emplace_back(std::make_shared<const models::WeightFile>(path))->file();
      headers_.emplace_back(file.name(), file.size(), [&](Bytes offset, Bytes count) {
        std::string bytes(count, '\0');
        file.read_at(offset, bytes.data(), count);
        return bytes;
      });
    }
    execution::check_gguf_parts(headers_);
  }

  const std::filesystem::path& path() const override { return path_; }
  execution::Config config() const override { return execution::config_of_gguf(headers_); }

  models::StoredTensors tensors(const accel::VectorMath& math) const override {
    models::StoredTensors tensors;
    for (std::size_t part = 0; part < files_.size(); ++part) {
      for (auto& [name, info] : execution::tensors_of_gguf(headers_[part], config())) {
        tensors.push_back(std::make_shared<models::StoredTensor>(files_[part], name, std::move(info), math));
      }
    }
    return tensors;
  }

  text::Tokenizer tokenizer() const override {
    return text::Tokenizer::of_list(token_list_of(header()), header().origin());
  }

  text::ChatTemplate chat_template() const override {
    const std::vector<std::string_view> spellings = header().texts("tokenizer.ggml.tokens");
    std::map<std::string, std::string> special_tokens;
    for (const auto& [role, name] : {std::pair("bos", "bos_token"), std::pair("eos", "eos_token"),
                                     std::pair("unknown", "unk_token"), std::pair("padding", "pad_token")}) {
      const std::optional<Token> token = token_in_role(header(), role);
      if (token && *token < std::ssize(spellings)) special_tokens[name] = spellings[*token];
    }
    return {header().text("tokenizer.chat_template").value_or(""),
            header().text("tokenizer.chat_template.tool_use").value_or(""), std::move(special_tokens),
            header().origin()};
  }

  nlohmann::json settings(const std::string& file) const override {
    nlohmann::json settings = nlohmann::json::object();
    if (file != "generation_config.json") return settings;
    settings["eos_token_id"] = end_tokens_of(header());
    settings["suppress_tokens"] = header().numbers("tokenizer.ggml.suppress_tokens");
    for (const auto& [key, name] :
         {std::pair("temp", "temperature"), std::pair("top_k", "top_k"), std::pair("top_p", "top_p"),
          std::pair("min_p", "min_p"), std::pair("penalty_repeat", "repetition_penalty")}) {
      if (const std::optional<double> value = header().number(fmt::format("general.sampling.{}", key)))
        settings[name] = *value;
    }
    return settings;
  }

 private:
  const GgufHeader& header() const { return headers_.front(); }

  std::filesystem::path path_;
  std::vector<std::shared_ptr<const models::WeightFile>> files_;
  std::vector<GgufHeader> headers_;
};

// What cannot run is refused by its header, before its weights are fetched.
std::vector<std::filesystem::path> fetch_runnable(const std::string& name, bool thorough) {
  hub::GgufFiles files(name);
  if (thorough || !files.are_on_disk()) {
    const std::vector<GgufHeader> headers = read_headers(files);
    outline_of(headers).blueprint();
    text::Tokenizer::of_list(token_list_of(headers.front()), headers.front().origin());
  }
  return files.fetch(thorough);
}

}  // namespace

std::unique_ptr<ModelSource> open_gguf(const std::string& name) {
  return std::make_unique<GgufSource>(fetch_runnable(name, /*thorough=*/false));
}

ModelOutline read_gguf_outline(const std::string& name) {
  hub::GgufFiles files(name);
  return outline_of(read_headers(files));
}

std::filesystem::path pull_gguf(const std::string& name) { return fetch_runnable(name, /*thorough=*/true).front(); }

void check_gguf_tokenizer(const std::string& name) {
  hub::GgufFiles files(name);
  if (!files.are_on_disk()) return;
  const std::vector<GgufHeader> headers = read_headers(files);
  text::Tokenizer::of_list(token_list_of(headers.front()), headers.front().origin());
}

}  // namespace quire::runtime
