#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// What the names of GGUF files say.
namespace quire::hub {

bool has_gguf_extension(std::string_view name);

// Whether the file is a model or its first part. Repositories also hold projectors for images, importance matrices and
// drafting heads.
bool starts_gguf_model(const std::string& name);

// All the parts of the set that `name` belongs to, in order: model-00001-of-00003.gguf and so on. Else just `name`.
std::vector<std::string> gguf_parts_of(const std::string& name);

// Without the extension and the part's number.
std::string gguf_stem_of(const std::string& name);

// The first part of the model that a tag means. Of several, it is the one with the shortest name.
std::optional<std::string> choose_gguf(std::span<const std::string> names, std::string_view tag);

// For a message: the models among the names.
std::string describe_ggufs(std::span<const std::string> names);

}  // namespace quire::hub
