// The alternatives that lutd is compared with. Each function throws if it fails.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "client/lutctl/load/load.h"
#include "lutd/tensor.h"

namespace grpc {
class Server;
class ServerBuilder;
}  // namespace grpc

namespace lutd::bench {

namespace load = lutctl::load;

// Starts the server on a free loopback port, and prints its address.
std::unique_ptr<grpc::Server> StartServer(grpc::ServerBuilder& builder);

// The servers run until the process is killed. `model` is sync, callback, queues or polled.
void ServeEcho(const std::string& model, uint32_t threads);
std::unique_ptr<load::Requester> ConnectToEcho(const std::string& address);

// Stores each row in Redis, with the four bytes of its index as the key.
void FillRedis(int port, const Tensor& table);
std::unique_ptr<load::Requester> ConnectToRedis(int port);

// These two need CUDA, and rows of four bytes. The server speaks lutd's Lookup.
void ServeLaunches(const Tensor& table, uint32_t lookups, uint32_t threads_per_block);
std::unique_ptr<load::Requester> LaunchHere(const Tensor& table, uint32_t lookups,
                                            uint32_t threads_per_block);

}  // namespace lutd::bench
