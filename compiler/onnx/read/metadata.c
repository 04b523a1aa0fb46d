#include "compiler/onnx/read/metadata.h"

// protobuf-c would end a value at its first zero byte.
static Property read_property(ProtobufCBinaryData encoded) {
    enum { KEY = 1, VALUE = 2 };
    Property property = {"", bytes_of("")};
    for (Bytes rest = {encoded.data, encoded.len}; rest.count;) {
        uint64_t id;
        Bytes field = take_field(&rest, &id);
        if (id == KEY)
            property.key = text_of((ProtobufCBinaryData){field.count, (uint8_t *)field.at});
        else if (id == VALUE)
            property.value = field;
    }
    return property;
}

Metadata read_metadata(const Model *model) {
    const Onnx__ModelProto *proto = model->proto;
    const MetadataField fields[] = {
        {"producer_name", proto->producer_name},
        {"producer_version", proto->producer_version},
        {"domain", proto->domain},
        {"description", proto->doc_string},
        {"graph_name", proto->graph->name},
        {"graph_description", proto->graph->doc_string},
    };
    Metadata metadata = {.has_version = proto->has_model_version, .version = proto->model_version};
    for (int i = 0; i < COUNT_OF(fields); i++)
        PUSH(metadata.fields, (MetadataField){fields[i].name, or_empty(fields[i].text)});
    for (size_t i = 0; i < proto->n_metadata_props; i++)
        PUSH(metadata.properties, read_property(proto->metadata_props[i]));
    return metadata;
}
