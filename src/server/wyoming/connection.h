#pragma once

#include <string>

#include "server/http/peer.h"

// Home Assistant's protocol, as the listener sees it.
namespace quire::server {

// Serves events until the connection ends. It is among `peers` meanwhile. The models must be loaded.
void serve_wyoming(Socket socket, App& app, Peers& peers);

// All that is sent on a connection that cannot be served.
std::string wyoming_refusal(App& app, const Error& error);

}  // namespace quire::server
