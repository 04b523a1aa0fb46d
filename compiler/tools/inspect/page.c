// The report as one web page, whose script draws it from the JSON.
#include "compiler/tools/inspect/inspect.h"

#include <string.h>

const char *report_page(const Json *report) {
    // Without a "<", a model's names can neither end an element nor open a comment.
    const struct {
        const char *mark, *text;
    } parts[] = {
        {"@STYLE@", embedded_file("page.css")},
        {"@TEXT@", replace_all(replace_all(report_text(report), "&", "&amp;"), "<", "&lt;")},
        {"@REPORT@", replace_all(print_json(report, false), "<", "\\u003c")},
        {"@SCRIPT@", embedded_file("page.js")},
    };
    // One pass, since a name may look like a mark.
    Text page = {0};
    const char *rest = embedded_file("page.html");
    for (int i = 0; i < COUNT_OF(parts); i++) {
        const char *mark = strstr(rest, parts[i].mark);
        ASSERT(mark);
        text_printf(&page, "%.*s%s", (int)(mark - rest), rest, parts[i].text);
        rest = mark + strlen(parts[i].mark);
    }
    text_printf(&page, "%s", rest);
    return text_string(&page);
}
