"""Which folder plays which role: by its flag, else by a name that providers and mail programs give it."""

from collections.abc import Sequence
from functools import cache

from gateway.imap.listing import Listed

# In order of preference. `|` separates the names.
_NAMES = {
    "drafts": "Drafts|Draft|Entwürfe|Brouillons|Borradores|Bozze|Rascunhos|Concepten|Utkast|Kladder|Luonnokset"
    "|Wersje robocze|Kopie robocze|Robocze|Koncepty|Piszkozatok|Taslaklar|Черновики|Чернетки|草稿箱|草稿|下書き"
    "|임시보관함|임시 보관함",
    "sent": "Sent|Sent Items|Sent Messages|Sent Mail|Gesendet|Gesendete Elemente|Gesendete Objekte|Éléments envoyés"
    "|Envoyés|Messages envoyés|Enviados|Elementos enviados|Itens Enviados|Enviadas|Posta inviata|Inviata|Inviati"
    "|Verzonden items|Verzonden|Skickat|Skickade objekt|Sendt|Sendt post|Sendte elementer|Lähetetyt|Wysłane"
    "|Elementy wysłane|Odeslaná pošta|Odeslané|Elküldött elemek|Gönderilmiş Öğeler|Отправленные|Надіслані|已发送"
    "|已发送邮件|寄件備份|送信済みアイテム|送信済み|보낸편지함|보낸 편지함",
    "trash": "Trash|Deleted Items|Deleted Messages|Bin|Papierkorb|Gelöschte Elemente|Gelöschte Objekte|Corbeille"
    "|Éléments supprimés|Papelera|Elementos eliminados|Cestino|Posta eliminata|Lixeira|Itens Excluídos|Prullenbak"
    "|Verwijderde items|Papperskorgen|Borttagna objekt|Papirkurv|Slettet post|Roskakori|Kosz|Elementy usunięte|Koš"
    "|Odstraněná pošta|Törölt elemek|Çöp Kutusu|Корзина|Удаленные|Кошик|已删除|已删除邮件|垃圾桶|ゴミ箱"
    "|削除済みアイテム|휴지통|지운 편지함",
    "junk": "Junk|Spam|Junk Email|Junk E-mail|Bulk Mail|Bulk|Spamverdacht|Courrier indésirable|Indésirables"
    "|Correo no deseado|Posta indesiderata|Lixo Eletrônico|Ongewenste e-mail|Skräppost|Uønsket post|Roskaposti"
    "|Wiadomości-śmieci|Nevyžádaná pošta|Спам|垃圾邮件|垃圾郵件|迷惑メール|스팸편지함",
    "archive": "Archive|Archives|Archiv|Archivo|Archivio|Arquivo|Arquivo Morto|Archief|Arkiv|Arkisto|Archiwum|Архив"
    "|归档|存档|封存|アーカイブ",
    "all": "",
}
# Exchange lists these beside the mail folders, though their items are no mail. A row is one language: the calendar,
# the contacts, and then the tasks and the journal.
_GROUPWARE = (
    "Calendar|Contacts|Tasks|Journal",
    "Kalender|Kontakte|Aufgaben|Journal",
    "Calendrier|Contacts|Tâches|Journal",
    "Calendario|Contactos|Tareas|Diario",
    "Calendário|Contactos|Tarefas|Diário",
    "Calendário|Contatos|Tarefas|Diário",
    "Calendario|Contatti|Attività|Diario",
    "Agenda|Contactpersonen|Taken|Logboek",
    "Kalender|Kontakter|Uppgifter|Oppgaver|Journal",
    "Kalender|Kontaktpersoner|Opgaver|Journal",
    "Kalenteri|Yhteystiedot|Tehtävät",
    "Kalendarz|Kontakty|Zadania|Dziennik",
    "Kalendář|Kontakty|Úkoly|Deník",
    "Naptár|Névjegyalbum|Feladatok",
    "Naptár|Névjegyek|Feladatok",
    "Takvim|Kişiler|Görevler",
    "Календарь|Контакты|Задачи|Дневник",
    "Календар|Контакти|Завдання",
    "日历|联系人|任务|日记",
    "行事曆|連絡人|工作",
    "予定表|連絡先|タスク|ジャーナル",
    "일정|연락처|작업",
)
_OUTBOXES = (
    "Outbox|Postausgang|Boîte d'envoi|Bandeja de salida|Posta in uscita|Caixa de Saída|A Enviar|Postvak UIT|Utkorg"
    "|Utkorgen|Udbakke|Utboks|Lähtevät|Skrzynka nadawcza|Pošta k odeslání|Postázandó üzenetek|Giden Kutusu|Исходящие"
    "|Вихідні|Εξερχόμενα|发件箱|寄件匣|送信トレイ|보낼 편지함"
)
ROLES = ("drafts", "sent", "trash", "junk", "archive")
_LONGEST_NAME = 30
_GMAIL_PARENTS = ("[gmail]", "[google mail]")
_PARENTS = ("", "inbox", *_GMAIL_PARENTS)  # Projects/Sent is somebody's own folder


def role_by_name(name: str) -> str:
    """The role that some provider calls by this name, which is in lower case; else ""."""
    return next((role for role, names in _NAMES.items() if _among(names, name)), "")


def is_outbox_name(name: str) -> bool:
    """Whether some server or mail program calls its Outbox so. `name` is in lower case."""
    return _among(_OUTBOXES, name.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))


def groupware_folders(folders: Sequence[Listed], *, exchange: bool) -> list[Listed]:
    """Exchange's Calendar, Contacts, Tasks and Journal.

    Nothing marks them, and a person may give a mail folder any one of these names. So they are recognised only as
    Exchange has them: a Calendar and a Contacts folder of one language, at the top level. The server must also have
    greeted as `exchange`, or list an Outbox.
    """
    names = {folder.name.casefold(): folder for folder in folders if len(folder.name) < _LONGEST_NAME}
    if not (exchange or any(map(is_outbox_name, names))):
        return []
    languages = (row.casefold().split("|") for row in _GROUPWARE)
    return [names[name] for own in languages if names.keys() >= set(own[:2]) for name in own if name in names]


def assign_roles(folders: Sequence[Listed], *, labels: bool) -> dict[str, Listed]:
    """The folder that plays each role. With `labels` (Gmail), to archive is to move to the folder of all mail."""
    selectable = [folder for folder in folders if folder.selectable]
    flagged: dict[str, list[Listed]] = {role: [] for role in _NAMES}
    by_name: dict[str, Listed] = {}
    for folder in selectable:
        own_roles = [role for role in _NAMES if f"\\{role.upper()}" in folder.attributes]
        for role in own_roles:
            flagged[role].append(folder)
        parent, _, leaf = folder.name.rpartition(folder.delimiter or "\0")
        # On Gmail a label called Deleted Items discards nothing, and erasing in it only takes the label off.
        parents = _GMAIL_PARENTS if labels and role_by_name(leaf.casefold()) in ("trash", "junk") else _PARENTS
        if not own_roles and parent.casefold() in parents:
            by_name.setdefault(leaf.casefold(), folder)
    if labels:
        flagged["archive"] = flagged["all"]
    roles = {}
    for role, names in _NAMES.items():
        named = [by_name[name] for name in names.casefold().split("|") if name in by_name]
        if candidates := flagged[role] + named:
            roles[role] = candidates[0]
    return roles


def _among(names: str, name: str) -> bool:
    return name in _split(names)


@cache
def _split(names: str) -> frozenset[str]:
    return frozenset(names.casefold().split("|")) - {""}
