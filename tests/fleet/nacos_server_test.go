package fleet_test

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	json "github.com/goccy/go-json"
)

const nacosPassword = "n&c0s p=ss+word"

// nacosServer is written from Nacos's guides to its open APIs: v1, which servers
// before 3.2 have, and v3, which came with 3.0. It has one of them at a time.
type nacosServer struct {
	*httptest.Server

	mu     sync.Mutex
	api    string
	status int
	// token is what a login gives. The user "guest" may log in, and do nothing else.
	token  string
	logins int
	beats  int
	// writing is how many more reads find the configuration locked by a writer.
	writing int
	// configs and instances are keyed by "namespace/group/name".
	configs   map[string]string
	instances map[string]bool
}

func startNacos(t *testing.T, api string) *nacosServer {
	n := &nacosServer{api: api, token: "token-1", configs: map[string]string{}, instances: map[string]bool{}}
	n.Server = httptest.NewServer(n)
	t.Cleanup(n.Close)
	return n
}

func (n *nacosServer) addr() string { return strings.TrimPrefix(n.URL, "http://") }

func (n *nacosServer) with(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}

func (n *nacosServer) publish(key, content string) { n.with(func() { n.configs[key] = content }) }

func (n *nacosServer) listed() (instances []string) {
	n.with(func() { instances = slices.Sorted(maps.Keys(n.instances)) })
	return instances
}

func (n *nacosServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	n.mu.Lock()
	defer n.mu.Unlock()
	path, known := strings.CutPrefix(r.URL.Path, "/nacos/"+n.api+"/")
	route := r.Method + " " + n.api + "/" + path
	switch {
	case n.status != 0:
		w.WriteHeader(n.status)
	case !known:
		http.Error(w, `{"status":404,"error":"Not Found"}`, http.StatusNotFound)
	case route == "POST v1/auth/login" || route == "POST v3/auth/user/login":
		n.login(w, r)
	case r.Header.Get("Authorization") != "Bearer "+n.token:
		http.Error(w, "user not found!", http.StatusForbidden)
	default:
		n.serve(w, r, route)
	}
}

func (n *nacosServer) login(w http.ResponseWriter, r *http.Request) {
	// Nacos throws an exception that no handler knows. Each release words it its own way.
	body, unknown := map[string]string{
		"typo-2.2": "caused: typo-2.2;",
		"typo-2.5": "caused: User typo-2.5 not found;",
		"typo-3.0": `{"code":30000,"message":"User typo-3.0 not found","data":null}`,
	}[r.PostFormValue("username")]
	if unknown {
		http.Error(w, body, http.StatusInternalServerError)
		return
	}
	if r.PostFormValue("password") != nacosPassword {
		http.Error(w, "unknown user!", http.StatusForbidden)
		return
	}
	n.logins++
	token := n.token
	if r.PostFormValue("username") == "guest" {
		token = "guest"
	}
	fmt.Fprintf(w, `{"accessToken":%q,"tokenTtl":18000,"globalAdmin":false}`, token)
}

func (n *nacosServer) serve(w http.ResponseWriter, r *http.Request, route string) {
	envelope := func(code int, data any) {
		_ = json.NewEncoder(w).Encode(map[string]any{"code": code, "message": "", "data": data})
	}
	namespace := cmp.Or(r.FormValue("namespaceId"), "public")
	service := strings.TrimPrefix(r.FormValue("serviceName"), r.FormValue("groupName")+"@@")
	instance := fmt.Sprintf("%s/%s/%s %s:%s", namespace, r.FormValue("groupName"), service, r.FormValue("ip"), r.FormValue("port"))
	if r.FormValue("heartBeat") == "true" {
		route += " beat"
	}
	if n.writing > 0 && route == "GET v3/client/cs/config" {
		n.writing--
		envelope(20004, nil)
		return
	}
	switch route {
	case "GET v1/cs/configs":
		content, ok := n.configs[cmp.Or(r.FormValue("tenant"), "public")+"/"+r.FormValue("group")+"/"+r.FormValue("dataId")]
		if !ok || r.FormValue("tenant") == "public" {
			w.WriteHeader(http.StatusNotFound)
			content = "config data not exist"
		}
		fmt.Fprint(w, content)
	case "GET v3/client/cs/config":
		if content, ok := n.configs[namespace+"/"+r.FormValue("groupName")+"/"+r.FormValue("dataId")]; ok {
			envelope(0, map[string]any{"content": content, "encryptedDataKey": nil, "contentType": "yaml"})
		} else {
			envelope(20004, nil)
		}
	case "POST v1/ns/instance":
		n.instances[instance] = true
		fmt.Fprint(w, "ok")
	case "POST v3/client/ns/instance":
		n.instances[instance] = true
		envelope(0, "ok")
	case "PUT v1/ns/instance/beat":
		n.beats++
		fmt.Fprintf(w, `{"clientBeatInterval":5000,"code":%d}`, map[bool]int{true: 10200, false: 20404}[n.instances[instance]])
	case "POST v3/client/ns/instance beat":
		n.beats++
		envelope(map[bool]int{true: 0, false: 21003}[n.instances[instance]], nil)
	case "DELETE v1/ns/instance", "DELETE v3/client/ns/instance":
		delete(n.instances, instance)
		envelope(0, "ok")
	default:
		w.WriteHeader(http.StatusMethodNotAllowed)
	}
}
