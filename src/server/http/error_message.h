#pragma once

#include <string>

#include "server/http/http.h"
#include "server/http/local_paths.h"

namespace quire::server {

// What a client of any dialect is told of an error. A message may quote the client, at any length.
inline std::string public_message(const Error& error) {
  return excerpt(status_of(error) >= 500 ? without_hidden_folders(error.what()) : error.what(), 2048);
}

}  // namespace quire::server
