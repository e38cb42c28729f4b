// The methods of inference.GRPCInferenceService.
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "common/checks.h"
#include "common/errors.h"
#include "common/macros.h"
#include "inference/inference.pb.h"
#include "lutd/limits.h"
#include "proto/convert/convert.h"
#include "server/rpc/call.h"
#include "server/rpc/handlers.h"
#include "server/rpc/inference/inference_tensors.h"

namespace lutd::rpc {
namespace {

using inference::InferParameter;
using inference::ModelInferRequest;
using inference::ModelInferResponse;
using inference::ModelStreamInferResponse;

constexpr const char* kPlatform = "lutd";
constexpr const char* kInput = "indices";
constexpr const char* kOutput = "rows";
// Every model has this version at every generation, so a client that names it works across swaps.
constexpr const char* kVersion = "1";

// The size of a response's model name and parameters, which the engine does not count.
constexpr uint64_t kEnvelopeBytes = kMaxNameBytes + 128;
constexpr uint64_t kMaxIdBytes = 1 << 20;  // So that an error, which repeats it, fits a message.

absl::Status CheckVersion(const std::string& version) {
  if (version.empty() || version == kVersion) return absl::OkStatus();
  return absl::NotFoundError(absl::StrCat("there is no version ", Quote(version), ", only '",
                                          kVersion, "'; at_generation reads an earlier table"));
}

struct Signature {
  InferenceSpec input;
  InferenceSpec output;
};

// The protocol cannot say "any integer type and rank", so the indices are given as INT64 [-1]. Keys
// are given in their own type, since INT64 cannot hold them all, and a client may go by it.
absl::StatusOr<Signature> SignatureOf(const engine::Engine& engine, const auto& request) {
  LUTD_ASSIGN_OR_RETURN(const engine::Snapshot catalog, engine.Read());
  LUTD_ASSIGN_OR_RETURN(const engine::Table* table, catalog->Find(request.name()));
  LUTD_RETURN_IF_ERROR(AboutTable(request.name(), CheckVersion(request.version())));
  const store::TableHeader& header = table->version->header();
  Signature signature{ToInference({header.schema.key_dtype.value_or(DType::kInt64), {0}}),
                      ToInference(DecodedSpec(header.spec, header.schema))};
  signature.input.shape[0] = signature.output.shape[0] = -1;
  return signature;
}

void Describe(const char* name, const InferenceSpec& spec, auto& tensor) {
  tensor.set_name(name);
  tensor.set_datatype(spec.type.name);
  tensor.mutable_shape()->Assign(spec.shape.begin(), spec.shape.end());
}

void Configure(const char* name, const InferenceSpec& spec, auto& tensor) {
  tensor.set_name(name);
  tensor.set_data_type(spec.type.number);
  tensor.mutable_dims()->Assign(spec.shape.begin(), spec.shape.end());
}

absl::Status ServerLive(engine::Engine& engine, const inference::ServerLiveRequest& /*request*/,
                        inference::ServerLiveResponse& response, const Call& /*call*/) {
  response.set_live(engine.fault().ok());
  return absl::OkStatus();
}

absl::Status ServerReady(engine::Engine& engine, const inference::ServerReadyRequest& /*request*/,
                         inference::ServerReadyResponse& response, const Call& /*call*/) {
  response.set_ready(engine.fault().ok());
  return absl::OkStatus();
}

absl::Status ServerMetadata(engine::Engine& /*engine*/,
                            const inference::ServerMetadataRequest& /*request*/,
                            inference::ServerMetadataResponse& response, const Call& /*call*/) {
  response.set_name(kPlatform);
  response.set_version(LUTD_VERSION);
  return absl::OkStatus();
}

absl::Status ModelReady(engine::Engine& engine, const inference::ModelReadyRequest& request,
                        inference::ModelReadyResponse& response, const Call& /*call*/) {
  response.set_ready(engine.fault().ok() && SignatureOf(engine, request).ok());
  return absl::OkStatus();
}

absl::Status ModelMetadata(engine::Engine& engine, const inference::ModelMetadataRequest& request,
                           inference::ModelMetadataResponse& response, const Call& /*call*/) {
  LUTD_ASSIGN_OR_RETURN(const Signature signature, SignatureOf(engine, request));
  response.set_name(request.name());
  response.add_versions(kVersion);
  response.set_platform(kPlatform);
  Describe(kInput, signature.input, *response.add_inputs());
  Describe(kOutput, signature.output, *response.add_outputs());
  return absl::OkStatus();
}

absl::Status ModelConfig(engine::Engine& engine, const inference::ModelConfigRequest& request,
                         inference::ModelConfigResponse& response, const Call& /*call*/) {
  LUTD_ASSIGN_OR_RETURN(const Signature signature, SignatureOf(engine, request));
  inference::ModelConfig& config = *response.mutable_config();
  config.set_name(request.name());
  config.set_platform(kPlatform);
  Configure(kInput, signature.input, *config.add_input());
  Configure(kOutput, signature.output, *config.add_output());
  return absl::OkStatus();
}

// Checks a request's inputs or outputs. It refuses two parameters that lutd lacks, since ignoring
// them would give the client something other than it asked for.
absl::Status CheckTensors(const char* what, const char* name, const auto& tensors) {
  if (tensors.size() > 1) {
    return Invalid("the only ", what, " is '", name, "', and the request has ", tensors.size());
  }
  for (const auto& tensor : tensors) {
    if (tensor.name() != name) {
      return Invalid("the only ", what, " is '", name, "', not ", Quote(tensor.name()));
    }
    for (const inference::TensorParameter& parameter : tensor.parameters()) {
      if (parameter.key() == "shared_memory_region" || parameter.key() == "classification") {
        return Invalid("the parameter '", parameter.key(), "' of '", name, "' is not supported");
      }
    }
  }
  return absl::OkStatus();
}

const InferParameter* FindParameter(const ModelInferRequest& request, const char* name) {
  const auto entry = request.parameters().find(name);
  return entry == request.parameters().end() ? nullptr : &entry->second;
}

absl::StatusOr<GatherMode> ReadMode(const ModelInferRequest& request) {
  const InferParameter* const parameter = FindParameter(request, "mode");
  if (parameter == nullptr) return GatherMode::kRaise;
  const std::string& mode = parameter->string_param();
  if (mode == "raise") return GatherMode::kRaise;
  if (mode == "wrap") return GatherMode::kWrap;
  if (mode == "clip") return GatherMode::kClip;
  if (mode == "fill") return GatherMode::kFill;
  return Invalid("the parameter 'mode' is 'raise', 'wrap', 'clip' or 'fill', and this is ",
                 parameter->has_string_param() ? Quote(mode) : "not a string");
}

absl::StatusOr<std::optional<uint64_t>> ReadGeneration(const ModelInferRequest& request,
                                                       const char* name) {
  const InferParameter* const parameter = FindParameter(request, name);
  if (parameter == nullptr) return std::nullopt;
  if (parameter->has_uint64_param()) return parameter->uint64_param();
  if (parameter->has_int64_param() && parameter->int64_param() >= 0)
    return parameter->int64_param();
  return Invalid("the parameter '", name, "' must be an integer, and not negative");
}

struct Gather {
  GatherRequest request;
  Consistency consistency;
  std::optional<Rope> raw;  // The indices, if they came as raw contents.
};

absl::StatusOr<Gather> ReadGather(const ModelInferRequest& request,
                                  const convert::Payloads& inputs) {
  LUTD_RETURN_IF_ERROR(CheckVersion(request.model_version()));
  LUTD_RETURN_IF_ERROR(CheckTensors("input", kInput, request.inputs()));
  LUTD_RETURN_IF_ERROR(CheckTensors("output", kOutput, request.outputs()));
  if (request.inputs().empty()) return Invalid("the request lacks the input '", kInput, "'");

  Gather gather{{request.model_name(), {}}, {}, std::nullopt};
  LUTD_ASSIGN_OR_RETURN(gather.request.mode, ReadMode(request));
  LUTD_ASSIGN_OR_RETURN(const auto min_generation, ReadGeneration(request, "min_generation"));
  LUTD_ASSIGN_OR_RETURN(const auto at_generation, ReadGeneration(request, "at_generation"));
  gather.consistency = {min_generation.value_or(0), at_generation};

  const InferenceInput& input = request.inputs(0);
  TensorView& indices = gather.request.indices;
  LUTD_ASSIGN_OR_RETURN(indices.spec, SpecOfIndices(input));
  if (request.raw_input_contents().empty()) {
    LUTD_ASSIGN_OR_RETURN(indices, ViewOfContents(input.contents(), indices.spec));
  } else if (request.raw_input_contents_size() > 1 || input.contents().ByteSizeLong() != 0) {
    return Invalid("the indices go in one entry of raw_input_contents, or else in contents");
  } else {
    gather.raw = inputs.Of(convert::BytesOf(request.raw_input_contents(0)));
  }
  return gather;
}

Outputs Infer(engine::Engine& engine, const ModelInferRequest& request,
              const convert::Payloads& inputs, ModelInferResponse& response,
              const engine::Caller& caller) {
  LUTD_RETURN_IF_ERROR(CheckLimit("the length of the id", request.id().size(), kMaxIdBytes));
  response.set_id(request.id());
  LUTD_RETURN_IF_ERROR(CheckName(request.model_name()));
  absl::StatusOr<Gather> gather = ReadGather(request, inputs);
  if (!gather.ok()) return AboutTable(request.model_name(), gather.status());

  const auto expect_response = [&](uint64_t size_bytes) {
    size_bytes += kEnvelopeBytes + request.id().size();
    LUTD_RETURN_IF_ERROR(AboutTable(
        request.model_name(), CheckLimit("the size of the reply", size_bytes, kMaxMessageBytes)));
    return caller.expect_reply ? caller.expect_reply(size_bytes) : absl::OkStatus();
  };
  engine::LookupSpec lookup(std::move(gather->request));
  if (gather->raw) lookup.input.assign(gather->raw->begin(), gather->raw->end());
  LUTD_ASSIGN_OR_RETURN(engine::Reply reply, engine.Lookup({&lookup, 1}, gather->consistency,
                                                           {caller.gave_up, expect_response}));

  response.set_model_name(request.model_name());
  response.set_model_version(kVersion);
  auto& parameters = *response.mutable_parameters();
  parameters["generation"].set_int64_param(static_cast<int64_t>(reply.generation));
  parameters["catalog_id"].set_string_param(engine.catalog_id());
  const TensorView& rows = reply.results[0];
  Describe(kOutput, ToInference(rows.spec), *response.add_outputs());
  auto outputs = std::make_unique<convert::Payloads>();
  convert::Assign(*response.add_raw_output_contents(), outputs->Add({&rows.bytes, 1}));
  outputs->Hold(std::move(reply.memory));
  return outputs;
}

Outputs InferOnStream(engine::Engine& engine, const ModelInferRequest& request,
                      const convert::Payloads& inputs, ModelStreamInferResponse& response,
                      const engine::Caller& caller) {
  return Infer(engine, request, inputs, *response.mutable_infer_response(), caller);
}

void SetError(const absl::Status& error, ModelStreamInferResponse& response) {
  response.set_error_message(
      absl::StrCat(absl::StatusCodeToString(error.code()), ": ", error.message()));
}

}  // namespace

std::vector<Method> InferenceMethods() {
  return {
      Unary("/inference.GRPCInferenceService/ServerLive", ServerLive),
      Unary("/inference.GRPCInferenceService/ServerReady", ServerReady),
      Unary("/inference.GRPCInferenceService/ServerMetadata", ServerMetadata),
      Unary("/inference.GRPCInferenceService/ModelReady", ModelReady),
      Unary("/inference.GRPCInferenceService/ModelMetadata", ModelMetadata),
      Unary("/inference.GRPCInferenceService/ModelConfig", ModelConfig),
      UnaryLookup("/inference.GRPCInferenceService/ModelInfer", Infer),
      LookupStream("/inference.GRPCInferenceService/ModelStreamInfer", InferOnStream, SetError),
  };
}

}  // namespace lutd::rpc
